#!/usr/bin/env bash
# shellcheck disable=SC2154 # start.sh sets the options
# Word errors of a pretrained CTC model: as it is, polled without transcripts, and adapted with more and more of them.
#
# Usage: ./run.sh --task words [--recipe kaldi-data --corpus DIR] [--pretrained NAME] [OPTIONS]
# DIR has train, dev and test, each with a `text`, and no lang/. The stages are numbered as in run.sh.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The report finds ctc and ctc+auto, which need no transcripts, in $exp/{fold}/ctc/HOW/{part}, and any other ctc+HOW
# in $run/ctc/HOW/{part}. ctc+seeds is ctc+adapted without the poll of the new speech itself.
task=words
fractions="15 40 100"
systems="ctc ctc+auto ctc+adapted"
slow_systems="ctc+seeds" other_systems=''
default_nj=$(getconf _NPROCESSORS_ONLN)
needs_transformers=true
. "$root/local/start.sh"

[[ $band == mfcc ]] || fail "a pretrained model takes the audio as it is; drop --telephone"
corpus_options+=(--require-labels false)
hearing=(--device "$device" ${channel:+--channel "$channel"})

if stage 0 manifests; then
  "$root"/steps/prepare.sh "${jobs[@]}" "${corpus_options[@]}" "$exp/manifests"
fi

if stage 1 data; then
  "$root"/steps/make_data.sh "${jobs[@]}" "$exp/manifests" "$exp/data"
  [[ -f $exp/data/all/text ]] || fail "${corpus:-$recipe}: train, dev and test each need a \`text\` with the words that are said"
fi

if stage 2 shares; then
  "$root"/steps/make_share.sh "${jobs[@]}" --percent "{share}" --seed "{seed}" "$data/train" "$run"
fi

if stage 5 adapt && wants ctc+adapted ctc+seeds; then
  "$root"/steps/adapt.sh "${jobs[@]}" "${hearing[@]}" --utterances "$run/utt2spk" "$pretrained" "$data/train" "$run/ctc"
fi

if stage 6 transcribe; then
  # transcribe MODEL FOLDER OPTION...
  transcribe() { "$root"/steps/transcribe.sh "${jobs[@]}" "${hearing[@]}" "${@:3}" "$1" "$data/{part}" "$2/{part}"; }
  transcribe "$pretrained" "$exp/{fold}/ctc/unsmoothed" --strength 0
  if wants ctc+auto; then transcribe "$pretrained" "$exp/{fold}/ctc/auto"; fi
  if wants ctc+adapted; then transcribe "$run/ctc/model.npz" "$run/ctc/adapted"; fi
  if wants ctc+seeds; then transcribe "$run/ctc/model.npz" "$run/ctc/seeds" --vote-weight 0; fi
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems"
fi
