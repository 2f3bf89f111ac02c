#!/usr/bin/env bash
# Ties states anew, far more finely than two hours of speech would call for, and relabels the frames.
# Usage: benchmarks/wide_tree.sh LANG MODEL ALI_ARK FEATS_SCP LEAVES DIR
# DIR gets the pdfs' counts, and pdfs.ark.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/../local/kaldi/common.sh"
lang=${1:?} model=${2:?} alignments=${3:?} features=${4:?} leaves=${5:?}

acc-tree-stats --ci-phones=1:2 "$model" "scp:$features" "ark:$alignments" "$work/treeacc"
grow_tree "$lang" --max-leaves="$leaves" --thresh=20 --cluster-thresh=0
convert-ali "$model" "$work/final.mdl" "$work/tree" "ark:$alignments" ark:- |
  ali-to-pdf "$work/final.mdl" ark:- "ark:$work/pdfs.ark"
analyze-counts --binary=false --counts-dim="$leaves" "ark:$work/pdfs.ark" "$dir/counts"
mv "$work/pdfs.ark" "$dir"
