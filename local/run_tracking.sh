#!/usr/bin/env bash
# shellcheck disable=SC2154 # start.sh sets the options
# Trackers of continuous targets: articulators, or else the spectrum above the telephone band.
#
# Usage: ./run.sh --task tracking [OPTIONS], or local/run_tracking.sh [OPTIONS]. The stages are numbered as in run.sh.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The report finds a system's predictions in $run/track-SYSTEM/{part}.scp.
task=tracking
fractions=100
systems="linear hmm-regression switching-kalman rnn rnn-kalman"
slow_systems='' other_systems=''
. "$root/local/start.sh"

if [[ -z $targets && -d $corpus && -n $(find -L "$corpus" -iname '*.ema' ! -name '.*' -print -quit) ]]; then
  targets=$corpus
fi
if [[ -n $targets ]]; then
  features=mfcc kind=$band truth=$targets
else
  features=telephone kind=telephone truth=$exp/features/high-band.scp
fi
inputs="$exp/data/$features/{fold}"
# Tracking needs no labels. It takes those that are there, so that tasks can share the early stages.
[[ $layout != kaldi-data ]] || corpus_options+=(--require-labels false)

if stage 0 manifests; then
  "$root"/steps/prepare.sh "${jobs[@]}" "${corpus_options[@]}" "$exp/manifests"
fi

if stage 1 data; then
  "$root"/steps/make_data.sh "${jobs[@]}" "$exp/manifests" "$exp/data"
fi

if stage 2 features; then
  "$root"/steps/make_features.sh "${jobs[@]}" --kind "$kind" ${channel:+--channel "$channel"} \
    "$exp/data/all" "$exp/features/$features.scp"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$exp/features/$features.scp" "$inputs/{set}"
  "$root"/steps/make_share.sh "${jobs[@]}" --percent "{share}" --seed "{seed}" "$data/train" "$run"
  if [[ -z $targets ]]; then
    "$root"/steps/make_features.sh "${jobs[@]}" --kind high-band ${channel:+--channel "$channel"} "$exp/data/all" "$truth"
  fi
fi

if stage 3 train; then
  # train TRACKER [OPTION...]
  train() {
    "$root"/steps/train_tracker.sh "${jobs[@]}" --tracker "$1" --seed "{seed}" \
      --device "$device" --utterances "$run/utt2spk" "${@:2}" "$inputs/train" "$inputs/dev" "$truth" "$run/track-$1"
  }
  if wants linear; then train linear; fi
  if wants hmm-regression switching-kalman; then train hmm-regression; fi
  if wants switching-kalman; then train switching-kalman --start "$run/track-hmm-regression/model.npz"; fi
  if wants rnn rnn-kalman; then train rnn ${epochs:+--epochs "$epochs"}; fi
  if wants rnn-kalman; then train rnn-kalman --start "$run/track-rnn/model.npz"; fi
fi

if stage 4 forward; then
  "$root"/steps/track.sh "${jobs[@]}" --for "tracker=$systems" --device "$device" \
    "$inputs/{part}" "$run/track-{tracker}/model.npz" "$run/track-{tracker}/{part}.scp"
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems" ${targets:+--targets "$targets"}
fi
