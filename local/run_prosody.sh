#!/usr/bin/env bash
# shellcheck disable=SC2154 # start.sh sets the options
# Pitch accents from F0: a small recurrent network, and the two rules that it must beat.
#
# Usage: ./run.sh --task prosody [OPTIONS], or local/run_prosody.sh [OPTIONS]. The stages are numbered as in run.sh.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The report finds a system's posteriors in $run/SYSTEM/{part}.scp.
task=prosody
fractions=100
systems="majority f0-peak rnn"
slow_systems='' other_systems=''
. "$root/local/start.sh"

if [[ -n $corpus ]]; then
  corpus_options+=(--layout tones) tones=$corpus
else
  corpus_options+=(--layout synthetic-tones) tones=$exp/manifests/synthetic-tones
fi
pitch="$exp/data/pitch/{fold}"
accents=$exp/features/accents.ark

if stage 0 manifests; then
  "$root"/steps/prepare.sh "${jobs[@]}" "${corpus_options[@]}" "$exp/manifests"
fi

if stage 1 data; then
  "$root"/steps/make_data.sh "${jobs[@]}" "$exp/manifests" "$exp/data"
fi

if stage 2 features; then
  "$root"/steps/make_features.sh "${jobs[@]}" --kind pitch ${channel:+--channel "$channel"} \
    "$exp/data/all" "$exp/features/pitch.scp"
  "$root"/steps/subset.sh "${jobs[@]}" "$exp/data/all" "$exp/features/pitch.scp" "$exp/data/pitch/all"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$exp/features/pitch.scp" "$pitch/{set}"
  "$root"/steps/make_share.sh "${jobs[@]}" --percent "{share}" --seed "{seed}" "$data/train" "$run"
  "$root"/steps/accent_labels.sh "${jobs[@]}" ${tier:+--tier "$tier"} "$exp/data/pitch/all" "$tones" "$accents"
fi

# Each utterance is normalised by itself, as the one that is left out has to be.
if stage 3 train && wants rnn; then
  "$root"/steps/train.sh "${jobs[@]}" --first-pass rnn --loss l2 --width 16 --layers 1 --dropout 0 --classes 2 \
    --epochs "${epochs:-60}" --seed "{seed}" --device "$device" --by-speaker false \
    --utterances "$run/utt2spk" --labels "$accents" --dev-labels "$accents" "$pitch/train" "$pitch/dev" "$run/rnn"
fi

if stage 4 forward; then
  "$root"/steps/accent_rule.sh "${jobs[@]}" --for "rule=$(wanted majority f0-peak)" --rule "{rule}" \
    --utterances "$run/utt2spk" --labels "$accents" "$pitch/{part}" "$run/{rule}/{part}.scp"
  if wants rnn; then
    "$root"/steps/forward.sh "${jobs[@]}" --by-speaker false "$pitch/{part}" "$run/rnn/model.npz" "$run/rnn/{part}.scp"
  fi
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems"
fi
