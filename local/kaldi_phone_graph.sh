#!/usr/bin/env bash
# Builds a phone-bigram decoding graph with Kaldi's programs, for those who have no graph of their own.
# Column j of the likelihoods is phone j + 1 of PHONES. The bigram is counted from the CTM.
#
# Usage: local/kaldi_phone_graph.sh PHONES CTM DIR [PDFS_A_PHONE [FEATURE_COLUMNS]]
# DIR gets final.mdl and HCLG.fst, whose words are phone ids, and the tree, L.fst and G.fst behind them.
set -euo pipefail
phones=${1:?a phones.txt} ctm=${2:?a CTM} dir=${3:?a folder to write} pdfs=${4:-1} columns=${5:-1}
count=$(awk '$1 != "<eps>" && $1 !~ /^#[0-9]/ && NF {n++} END {print n}' "$phones")
mkdir -p "$dir"

{
  echo "<Topology> <TopologyEntry> <ForPhones> $(seq -s ' ' "$count") </ForPhones>"
  for state in 0 1 2; do
    echo "<State> $state <PdfClass> $((state % pdfs)) <Transition> $state 0.65 <Transition> $((state + 1)) 0.35 </State>"
  done
  echo "<State> 3 </State> </TopologyEntry> </Topology>"
} >"$dir/topo"
gmm-init-mono "$dir/topo" "$columns" "$dir/final.mdl" "$dir/tree"

seq "$count" | awk '{print 0, 0, $1, $1} END {print 0}' | fstcompile | fstarcsort --sort_type=olabel >"$dir/L.fst"
awk -v count="$count" '
  NR == FNR {id[$1] = $2; next}
  {if ($1 != key) before = 0; key = $1}
  $5 in id {now = id[$5]; pair[before, now]++; from[before]++; seen[now]++; total++; before = now}
  END {
    for (a = 0; a <= count; a++) {
      for (b = 1; b <= count; b++)
        print a, b, b, b, -log((pair[a, b] + 10 * (seen[b] + 1) / (total + count)) / (from[a] + 10))
      if (a) print a
    }
  }' "$phones" "$ctm" | fstcompile | fstarcsort >"$dir/G.fst"
compile-graph --self-loop-scale=1 "$dir/tree" "$dir/final.mdl" "$dir/L.fst" "$dir/G.fst" "$dir/HCLG.fst"
