#!/usr/bin/env bash
# Kaldi's speaker adaptation: each speaker's features under the affine transform that suits a GMM-HMM best.
# Usage: local/kaldi/fmllr.sh MODEL SOURCE FEATS_SCP SPK2UTT DIR. DIR gets feats.scp.
# SOURCE says what was spoken: an archive of alignments, or the folder of a decoding, with its lattices.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
model=${1:?} source=${2:?} features=${3:?} spk2utt=${4:?}

if [[ -d $source ]]; then
  lattices_in "$source" | lattice-to-post --acoustic-scale=0.1 ark:- ark:-
else
  ali-to-post "ark:$source" ark:-
fi | weight-silence-post 0 1:2 "$model" ark:- "ark,scp:$work/post.ark,$work/post.scp"

# The second estimate shares out each state's frames among its Gaussians as the first one's features do.
estimate() {
  awk -v part="$1" -v parts=${#parts[@]} 'NR % parts == part % parts' "$spk2utt" >"$work/spk2utt.$1"
  awk '{for (i = 2; i <= NF; i++) print $i, $1}' "$work/spk2utt.$1" >"$work/utt2spk.$1"
  [[ -s $work/utt2spk.$1 ]] || return 0
  rows_of "$work/utt2spk.$1" "$features" >"$work/0.$1.scp"
  for round in 1 2; do
    gmm-est-fmllr --spk2utt="ark:$work/spk2utt.$1" "$model" "scp:$work/$((round - 1)).$1.scp" "scp:$work/post.scp" \
      "ark:$work/transforms.$1"
    transform-feats --utt2spk="ark:$work/utt2spk.$1" "ark:$work/transforms.$1" "scp:$work/$((round - 1)).$1.scp" \
      "ark,scp:$work/$round.$1.ark,$work/$round.$1.scp"
  done
}
for_parts estimate
sort -k1,1 "$work"/2.*.scp | copy-feats scp:- "ark,scp:$dir/feats.ark,$work/feats.scp"
mv "$work/feats.scp" "$dir"
