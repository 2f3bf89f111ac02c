#!/usr/bin/env bash
# The paper's experiment, from a corpus to a table of results. Stages resume: what is done and current is kept.
#
# Usage: ./run.sh [--recipe NAME] [--task TASK] [--stage N] [--stop-stage N] [OPTIONS]
#
#   --recipe NAME    a file in recipes/: timit-sample (the default), timit, timit-kaldi, kaldi-data, synthetic
#   --task TASK      frames is this script, and each other task is local/run_TASK.sh
#   --stage N        the first stage to run, and --stop-stage N the last:
#                    0 manifests, 1 data, 2 features, 3 train, 4 forward, 5 tune, 6 smooth, 7 score
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
. "$root/local/first_passes.sh"
. "$root/local/make_labels.sh"
. "$root/local/self_train.sh"

# A system is a first pass NET, alone or with a smoothing: NET+HOW. lp, adsorption and mad smooth the MLP.
task=frames
fractions="10 30 50 100"
systems="mlp lp mad mlp+auto mlp+tuned"
slow_systems="adsorption mlp+measure $(printf '%s ' {mlp-l1,mlp-l2,gmm,knn,cart,svm,tdnn,rnn,augmented,self-trained}{,+tuned})"
other_systems=$(for net in $known_nets; do echo "$net" "$net"+{auto,tuned,measure}; done)

# This turns the options into variables, and sets
#   data=$exp/data/{fold}    run=$exp/{fold}/share{share}_seed{seed}    phones=$exp/manifests/phones.txt
# Given "${jobs[@]}", a step runs for every {fold}, {share} of the labels and {seed} that stands in its arguments,
# and for every {set} (train, dev, test) or {part} (dev, test).
. "$root/local/start.sh"

methods=$(wanted lp adsorption mad)
nets=$(for net in $known_nets; do if [[ " $systems ${methods:+mlp} " == *" $net"[+\ ]* ]]; then echo "$net"; fi; done)
# with HOW: the first passes that are to be smoothed that way.
with() { for system in $systems; do if [[ $system == *+"$1" ]]; then echo "${system%+*}"; fi; done; }
# Beside a tuned system, these show what each of its parts adds. With MAD too, the paper's graphs are compared.
ablations="time-only graph-only hmm-only graph-time no-graph"
graphs=$(if wants mad && [[ -n $(with tuned) ]]; then echo posterior euclidean; fi)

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
  make_labels # $data/{part}/ali.ark, and the share's own in $run/ali.ark
  if among wav2vec2 "$nets"; then make_wav2vec2_data; fi
fi

if stage 3 train; then
  for net in ${nets/self-trained/augmented}; do
    passes=$(epochs_of "$net")
    "$root"/steps/train.sh "${jobs[@]}" --config "$root/local/conf/$net.conf" ${passes:+--epochs "$passes"} \
      --seed "{seed}" --device "$device" --phones "$phones" \
      --utterances "$run/utt2spk" --labels "$run/ali.ark" --dev-labels "$data/dev/ali.ark" \
      "$(data_of "$net")/train" "$(data_of "$net")/dev" "$run/$net"
  done
  if among self-trained "$nets"; then self_train; fi
fi

if stage 4 forward; then
  for net in $nets; do
    "$root"/steps/forward.sh "${jobs[@]}" --device "$device" \
      "$(data_of "$net")/{part}" "$run/$net/model.npz" "$run/$net/{part}.scp"
  done
  if [[ -n $methods ]]; then # the paper takes its kernel's width from the labelled training frames
    "$root"/steps/forward.sh "${jobs[@]}" --device "$device" --utterances "$run/utt2spk" \
      "$data/train" "$run/mlp/model.npz" "$run/mlp/share.scp"
  fi
fi

if stage 5 tune; then
  # tune NET HOW [OPTION...]: chooses on dev what the options leave open, into $run/NET/HOW/model.npz.
  tune() {
    "$root"/steps/tune.sh "${jobs[@]}" "${scoring[@]}" --device "$device" --train-labels "$run/ali.ark" "${@:3}" \
      "$(data_of "$1")/dev" "$run/$1/dev.scp" "$data/dev/ali.ark" "$run/$1/$2"
  }
  for method in $methods; do
    tune mlp "$method" --method "$method" --train-posteriors "$run/mlp/share.scp"
  done
  for graph in $graphs; do
    tune mlp "$graph-knn" --method mad --graph "$graph" --neighbors 10 --train-posteriors "$run/mlp/share.scp"
  done
  for net in $(with measure); do
    seeds_from "$net"
    tune "$net" measure --method measure "${seeded[@]}"
  done
  for net in $(with tuned); do
    seeds_from "$net"
    tune "$net" tuned "${seeded[@]}"
    tune "$net" time-only --graph-weight 0 --hmm-scale 0
    tune "$net" graph-only --time-weight 0 --hmm-scale 0 "${seeded[@]}"
    tune "$net" hmm-only --graph-weight 0 --time-weight 0
    tune "$net" graph-time --hmm-scale 0 "${seeded[@]}"
    tune "$net" no-graph --graph-weight 0
  done
fi

if stage 6 smooth; then
  # smooth NET HOWS [OPTION...]: smooths NET's posteriors with each tuned model, into $run/NET/HOW/{part}.scp.
  smooth() {
    "$root"/steps/smooth.sh "${jobs[@]}" --for "how=$2" --device "$device" --model "$run/$1/{how}/model.npz" "${@:3}" \
      "$(data_of "$1")/{part}" "$run/$1/{part}.scp" "$run/$1/{how}/{part}.scp"
  }
  for net in $(with auto); do # no labels and no tuning
    "$root"/steps/smooth.sh "${jobs[@]}" --device "$device" --phones "$phones" \
      "$(data_of "$net")/{part}" "$run/$net/{part}.scp" "$run/$net/auto/{part}.scp"
  done
  smooth mlp "$methods"
  smooth mlp "$(for graph in $graphs; do echo "$graph-knn"; done)" --for part=test
  for net in $(with measure); do
    smooth "$net" measure
  done
  for net in $(with tuned); do
    smooth "$net" tuned
    smooth "$net" "$ablations" --for part=test
  done
fi

if stage 7 score; then
  ablated=''
  for net in $(with tuned); do for how in $ablations; do ablated+=" $net+$how"; done; done
  for graph in $graphs; do ablated+=" mlp+$graph-knn"; done
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems" --ablations "$ablated"
fi
