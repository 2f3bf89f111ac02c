#!/usr/bin/env bash
# The features of Kaldi's GMMs: the first 13 columns, less each speaker's mean, with their two derivatives.
# Usage: local/kaldi/make_features.sh FEATS_SCP SPK2UTT DIR. DIR gets feats.scp.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
features=${1:?} spk2utt=${2:?}

select-feats 0-12 "scp:$features" "ark,scp:$work/cepstra.ark,$work/cepstra.scp"
compute-cmvn-stats --spk2utt="ark:$spk2utt" "scp:$work/cepstra.scp" "ark:$work/cmvn.ark"
awk '{for (i = 2; i <= NF; i++) print $i, $1}' "$spk2utt" >"$work/utt2spk"
apply-cmvn --utt2spk="ark:$work/utt2spk" "ark:$work/cmvn.ark" "scp:$work/cepstra.scp" ark:- |
  add-deltas ark:- "ark,scp:$dir/feats.ark,$work/feats.scp"
mv "$work/feats.scp" "$dir"
