#!/usr/bin/env bash
# Speaker-adaptive training: a GMM-HMM on the same tree, for features that each speaker's fMLLR transform has moved.
# Usage: local/kaldi/train_sat.sh MODEL ALIGNMENTS FEATS_SCP SPK2UTT DIR. DIR gets final.mdl.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
model=${1:?} alignments=${2:?} features=${3:?} spk2utt=${4:?}

cp "$model" "$work/final.mdl"
for part in "${parts[@]}"; do ln -s "$(realpath "$alignments")" "$work/ali.$part"; done
for _ in 1 2; do
  OMP_NUM_THREADS=$cores "$(dirname "$0")/fmllr.sh" "$work/final.mdl" "$alignments" "$features" "$spk2utt" "$work/adapted"
  share_out "$work/adapted/feats.scp"
  for _ in 1 2; do reestimate --update-flags=mvw; done
done
mv "$work/final.mdl" "$dir"
