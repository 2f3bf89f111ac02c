#!/usr/bin/env bash
# The best paths through a decoding's lattices at several language weights and word penalties, as Kaldi's score.sh has.
# Usage: local/kaldi/best_paths.sh WORDS DECODING DIR. DIR gets `paths`, with lines of `WEIGHT,PENALTY utterance word...`.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/common.sh"
words=${1:?} decoding=${2:?}

lattices_in "$decoding" | lattice-rmali ark:- "ark:$work/lattices"
best_paths() {
  for weight in {4..10}; do
    lattice-scale --inv-acoustic-scale="$weight" "ark:$work/lattices" ark:- |
      lattice-add-penalty --word-ins-penalty="$1" ark:- ark:- | lattice-best-path ark:- ark,t:- 2>/dev/null |
      awk -v setting="$weight,$1" 'NR == FNR {word[$2] = $1; next}
        {for (i = 2; i <= NF; i++) $i = word[$i]; print setting, $0}' "$words" -
  done >"$work/paths.$1"
}
parts=(1 2 3 4) # the penalties
for_parts best_paths
sort "$work"/paths.* >"$work/paths"
mv "$work/paths" "$dir"
