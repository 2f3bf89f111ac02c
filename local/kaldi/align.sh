#!/usr/bin/env bash
# Aligns transcripts with a GMM-HMM. An utterance that does not fit its transcript gets the label -1 throughout.
# Usage: local/kaldi/align.sh LANG TREE MODEL FEATS_SCP UTTERANCES DIR
# DIR gets ali.ark (transition ids), the list `unaligned`, counts of the pdfs, classes.conf for `gslpy train`, and pdfs.ark.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
lang=${1:?} tree=${2:?} model=${3:?} features=${4:?} utterances=${5:?}

cp "$tree" "$work/tree"
cp "$model" "$work/final.mdl"
rows_of "$utterances" "$features" >"$work/all.scp"
share_out "$work/all.scp"
for_parts compile "$lang"
for_parts align
all_alignments >"$work/aligned"
copy-int-vector "ark:$work/aligned" "ark:$dir/ali.ark"
ali-to-pdf "$model" "ark:$dir/ali.ark" "ark,t:$work/pdfs"
pdfs=$(tree-info "$tree" | awk '$1 == "num-pdfs" {print $2}')
analyze-counts --binary=false --counts-dim="$pdfs" "ark:$work/pdfs" "$dir/counts"
echo "classes=$pdfs" >"$dir/classes.conf"

feat-to-len "scp:$work/all.scp" ark,t:- | awk 'NR == FNR {aligned[$1]; next} !($1 in aligned)' "$work/pdfs" - >"$work/lengths"
cut -d ' ' -f 1 "$work/lengths" >"$dir/unaligned"
awk '{printf "%s", $1; for (i = 0; i < $2; i++) printf " -1"; print ""}' "$work/lengths" | sort -k1,1 - "$work/pdfs" |
  copy-int-vector ark:- "ark:$work/pdfs.ark"
mv "$work/pdfs.ark" "$dir"
