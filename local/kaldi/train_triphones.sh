#!/usr/bin/env bash
# Trains monophones from a flat start, then triphones on a tree of tied states.
# Usage: local/kaldi/train_triphones.sh LANG FEATS_SCP UTTERANCES LEAVES DIR
# LANG is from `gslpy prepare-lang`. LEAVES is the most that the tree may have, or `auto`. DIR gets tree and final.mdl.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
lang=${1:?} features=${2:?} utterances=${3:?} leaves=${4:?}

rows_of "$utterances" "$features" >"$work/all.scp"
feat-to-len "scp:$work/all.scp" ark,t:- | sort -k2,2n -k1,1 >"$work/lengths"
frames=$(awk '{sum += $2} END {print sum}' "$work/lengths")
[[ $leaves != auto ]] || leaves=$((frames / 730 < 200 ? 200 : frames / 730 > 5000 ? 5000 : frames / 730))
gaussians=$((frames / 100 < 15 * leaves ? frames / 100 : 15 * leaves))

# Monophones. A flat start finds its way best in short utterances, and half an hour of them is enough.
awk '(sum += $2) <= 180000 || NR <= 8' "$work/lengths" >"$work/short"
rows_of "$work/short" "$work/all.scp" >"$work/short.scp"
share_out "$work/short.scp"
gmm-init-mono --train-feats="scp:$work/feats.1.scp" "$lang/topo" "$(feat-to-dim "scp:$work/all.scp" -)" \
  "$work/final.mdl" "$work/tree"
for_parts compile "$lang"
align_evenly() { align-equal-compiled "ark:$work/graphs.$1" "scp:$work/feats.$1.scp" "ark:$work/ali.$1"; }
for_parts align_evenly
reestimate --min-gaussian-occupancy=3
for round in {1..16}; do
  if ((round <= 8 || round % 2 == 0)); then for_parts align; fi
  reestimate --mix-up=$((round * 60))
done
share_out "$work/all.scp"
for_parts compile "$lang"
for_parts align

# The tree. Silence and noise, phones 1 and 2, have no context.
tree_statistics() {
  acc-tree-stats --ci-phones=1:2 "$work/final.mdl" "scp:$work/feats.$1.scp" "ark:$work/ali.$1" "$work/treeacc.$1"
}
for_parts tree_statistics
sum-tree-stats "$work/treeacc" "$work"/treeacc.*
mv "$work/final.mdl" "$work/mono.mdl"
grow_tree "$lang" --max-leaves="$leaves"

# Triphones.
convert() {
  convert-ali "$work/mono.mdl" "$work/final.mdl" "$work/tree" "ark:$work/ali.$1" "ark:$work/converted.$1"
  mv "$work/converted.$1" "$work/ali.$1"
}
for_parts convert
for_parts compile "$lang"
for round in {1..12}; do
  if ((round == 5 || round == 9)); then for_parts align; fi
  reestimate --mix-up=$((round < 10 ? gaussians * round / 10 : gaussians))
done
mv "$work/tree" "$work/final.mdl" "$dir"
