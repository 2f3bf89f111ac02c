# shellcheck shell=bash disable=SC2034,SC2154
# Sourced by the scripts that train on phones.

# ctm_of SET: its timed labels. A corpus that has only transcripts gets them from an aligner.
ctm_of() {
  if [[ -f $exp/data/all/phones.ctm ]]; then echo "$data/$1/phones.ctm"; else echo "$exp/align/phones.ctm"; fi
}

# make_labels: an ali.ark of Kaldi's phone ids, one a frame, for dev, for test, and for each share of train.
make_labels() {
  if [[ ! -f $exp/data/all/phones.ctm ]]; then
    "$root"/steps/subset.sh "$exp/data/all" "$exp/features/mfcc.scp" "$exp/align/data"
    "$root"/steps/align.sh "${jobs[@]}" --phones "$phones" --utterances "$data/train/utt2spk" \
      "$exp/align/data" "$exp/align/phones.ctm"
  fi
  "$root"/steps/make_labels.sh "${jobs[@]}" --phones "$phones" --ids true \
    "$data/{part}" "$(ctm_of '{part}')" "$data/{part}/ali.ark"
  "$root"/steps/make_labels.sh "${jobs[@]}" --phones "$phones" --ids true --utterances "$run/utt2spk" \
    "$data/train" "$(ctm_of train)" "$run/ali.ark"
}
