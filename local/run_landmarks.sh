#!/usr/bin/env bash
# The tutorial's landmark detectors, and those of manner onsets.
#
# Usage: ./run.sh --task landmarks [OPTIONS], or local/run_landmarks.sh [OPTIONS]. The stages are numbered as in run.sh.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$root/local/make_labels.sh"

# The report finds a system in $run/SYSTEM/model.npz.
task=landmarks
fractions=100
systems="landmark manner"
slow_systems='' other_systems=''
. "$root/local/start.sh"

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
fi

if stage 3 train; then
  "$root"/steps/train_landmarks.sh "${jobs[@]}" --for "kind=$(wanted landmark manner)" --detectors "{kind}" \
    --seed "{seed}" --phones "$phones" --utterances "$run/utt2spk" --labels "$run/ali.ark" \
    --dev-labels "$data/dev/ali.ark" "$data/train" "$data/dev" "$run/{kind}"
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems"
fi
