#!/usr/bin/env bash
# Compiles the decoding graph of a model, a lexicon and a language model.
# Usage: local/kaldi/make_graph.sh LANG TREE MODEL SELF_LOOP_SCALE DIR. DIR gets words.txt and HCLG.fst.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
lang=${1:?} tree=${2:?} model=${3:?} self_loop_scale=${4:?}

fstcompile --isymbols="$lang/phones.txt" --osymbols="$lang/words.txt" "$lang/L_disambig.txt" |
  fstarcsort --sort_type=olabel >"$work/L.fst"
arpa2fst --disambig-symbol='#0' --read-symbol-table="$lang/words.txt" "$lang/lm.arpa" "$work/G.fst"
compile-graph --read-disambig-syms="$lang/disambig.int" --self-loop-scale="$self_loop_scale" \
  "$tree" "$model" "$work/L.fst" "$work/G.fst" "$work/HCLG.fst"
cp "$lang/words.txt" "$dir"
mv "$work/HCLG.fst" "$dir"
