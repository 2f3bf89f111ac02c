#!/usr/bin/env bash
# shellcheck disable=SC2154 # start.sh sets the options
# Phone recognition: GMM-HMMs on MFCCs or on landmark detectors, and hybrids on a first pass.
#
# Usage: ./run.sh --task recognition [OPTIONS], or local/run_recognition.sh [OPTIONS]. The stages are numbered as in run.sh.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$root/local/first_passes.sh"
. "$root/local/make_labels.sh"
. "$root/local/self_train.sh"

# hybrid-NET decodes the first pass NET, and hybrid the MLP. With +graph, the posteriors are smoothed first.
# The report finds those in $run/NET/unsmoothed/{part}.scp and $run/NET/graph, and any other in $run/SYSTEM.
task=recognition
fractions=100
systems="gmm-ml gmm-map gmm-maxent landmark-hmm manner-hmm hybrid hybrid+graph"
slow_systems=$(printf '%s ' hybrid-{tdnn,rnn,augmented}{,+graph})
other_systems=$(for net in $known_nets; do echo "hybrid-$net"{,+graph}; done)
. "$root/local/start.sh"

criteria=$(wanted gmm-{ml,map,maxent} | sed s/gmm-//)
detectors=$(wanted {landmark,manner}-hmm | sed s/-hmm//)
# with ENDING: the first passes whose hybrid is wanted with that ending.
with() { for net in $known_nets; do if wants "hybrid-$net$1" "${net/#mlp/hybrid}$1"; then echo "$net"; fi; done; }
nets=$({ with '' && with +graph; } | sort -u)
share=(--phones "$phones" --utterances "$run/utt2spk" --labels "$run/ali.ark")

if stage 0 manifests; then
  "$root"/steps/prepare.sh "${jobs[@]}" "${corpus_options[@]}" "$exp/manifests"
fi

if stage 1 data; then
  "$root"/steps/make_data.sh "${jobs[@]}" "$exp/manifests" "$exp/data"
fi

if stage 2 features; then
  "$root"/steps/make_features.sh "${jobs[@]}" --kind "$band" ${channel:+--channel "$channel"} \
    "$exp/data/all" "$exp/features/mfcc.scp"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$exp/features/mfcc.scp" "$data/{set}/feats.scp"
  "$root"/steps/make_share.sh "${jobs[@]}" --percent "{share}" --seed "{seed}" "$data/train" "$run"
  make_labels
  if among wav2vec2 "$nets"; then make_wav2vec2_data; fi
fi

if stage 3 train; then
  # The detectors' outputs are the features of another train, dev and test. They go first, since they refuse any
  # phones but ARPAbet's and TIMIT's.
  "$root"/steps/train_landmarks.sh "${jobs[@]}" --for "kind=$detectors" --detectors "{kind}" --seed "{seed}" \
    "${share[@]}" --dev-labels "$data/dev/ali.ark" "$data/train" "$data/dev" "$run/{kind}"
  "$root"/steps/landmarks.sh "${jobs[@]}" --for "kind=$detectors" "$data/{set}" "$run/{kind}/model.npz" "$run/{kind}/{set}"

  # Timed labels keep a phone that is said twice in a row, which counts in dev's error rate.
  gmm=("${share[@]}" "${scoring[@]}" --mixtures "$mixtures" --dev-labels "$(ctm_of dev)")
  "$root"/steps/train_gmm.sh "${jobs[@]}" --for "criterion=$criteria" --criterion "{criterion}" "${gmm[@]}" \
    "$data/train" "$data/dev" "$run/gmm-{criterion}"
  "$root"/steps/train_gmm.sh "${jobs[@]}" --for "kind=$detectors" "${gmm[@]}" \
    "$run/{kind}/train" "$run/{kind}/dev" "$run/{kind}-hmm"

  for net in ${nets/self-trained/augmented}; do
    passes=$(epochs_of "$net")
    "$root"/steps/train.sh "${jobs[@]}" --config "$root/local/conf/$net.conf" ${passes:+--epochs "$passes"} \
      --seed "{seed}" --device "$device" "${share[@]}" --dev-labels "$data/dev/ali.ark" \
      "$(data_of "$net")/train" "$(data_of "$net")/dev" "$run/$net"
  done
  if among self-trained "$nets"; then self_train; fi
fi

if stage 4 forward; then
  for net in $nets; do
    "$root"/steps/forward.sh "${jobs[@]}" --device "$device" \
      "$(data_of "$net")/{part}" "$run/$net/model.npz" "$run/$net/{part}.scp"
  done
fi

if stage 5 tune; then
  # tune NET HOW [OPTION...]: chooses the smoothing and the decoder's weights on dev, into $run/NET/HOW/model.npz.
  tune() {
    "$root"/steps/tune.sh "${jobs[@]}" --objective per "${scoring[@]}" --device "$device" --train-labels "$run/ali.ark" \
      "${@:3}" "$(data_of "$1")/dev" "$run/$1/dev.scp" "$(ctm_of dev)" "$run/$1/$2"
  }
  for net in $(with ''); do tune "$net" unsmoothed --method none; done
  for net in $(with +graph); do
    seeds_from "$net"
    tune "$net" graph "${seeded[@]}"
  done
fi

if stage 6 decode; then
  "$root"/steps/decode_gmm.sh "${jobs[@]}" --for "criterion=$criteria" \
    "$data/{part}" "$run/gmm-{criterion}/model.npz" "$run/gmm-{criterion}/{part}.scp"
  "$root"/steps/decode_gmm.sh "${jobs[@]}" --for "kind=$detectors" \
    "$run/{kind}/{part}" "$run/{kind}-hmm/model.npz" "$run/{kind}-hmm/{part}.scp"

  decode() {
    "$root"/steps/decode.sh "${jobs[@]}" --device "$device" --model "$run/$1/$2/model.npz" \
      "$(data_of "$1")/{part}" "$run/$1/{part}.scp" "$run/$1/$2/{part}.scp"
  }
  for net in $(with ''); do decode "$net" unsmoothed; done
  for net in $(with +graph); do decode "$net" graph; done
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems"
fi
