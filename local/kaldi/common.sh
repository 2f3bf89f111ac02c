# shellcheck shell=bash disable=SC2034
# Sourced by the scripts that build a recogniser with Kaldi's own programs. Each writes one folder, its last argument,
# and in it last of all the file that the recipe waits for.
set -euo pipefail
export LC_ALL=C

dir=${!#}
mkdir -p "$dir"
work=$(mktemp -d "$dir/.work.XXXXXX")
trap 'rm -rf "$work"' EXIT

cores=${OMP_NUM_THREADS:-$(getconf _NPROCESSORS_ONLN)}
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
parts=(1 2 3 4) # not taken from the machine, since sums depend on their order
scales=(--transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1)

# for_parts FUNCTION [ARGUMENT...]: calls FUNCTION PART ARGUMENT... for each part, and fails if any call does.
for_parts() {
  local part running=()
  for part in "${parts[@]}"; do
    if ((${#running[@]} >= cores)); then
      wait "${running[0]}"
      running=("${running[@]:1}")
    fi
    "$1" "$part" "${@:2}" &
    running+=($!)
  done
  for part in "${running[@]}"; do wait "$part"; done
}

# rows_of KEYS TABLE: the lines of TABLE that start with a key in the first column of KEYS.
rows_of() { awk 'NR == FNR {wanted[$1]; next} $1 in wanted' "$1" "$2"; }

# lattices_in DECODING: those of all its jobs.
lattices_in() { for job in $(seq "$(<"$1/num_jobs")"); do gzip -dc "$1/lat.$job.gz"; done; }

# share_out SCRIPT: deals its utterances into the parts' own, $work/feats.PART.scp.
share_out() {
  local part
  for part in "${parts[@]}"; do
    awk -v part="$part" -v parts=${#parts[@]} 'NR % parts == part % parts' "$1" >"$work/feats.$part.scp"
  done
}

# grow_tree LANG [OPTION...]: from $work/treeacc to $work/tree and a first $work/final.mdl. Phones 1 and 2 stay whole.
grow_tree() {
  awk '$2 && $1 !~ /^#/ {print $2}' "$1/phones.txt" >"$work/sets"
  awk '{print ($1 <= 2 ? "not-shared not-split" : "shared split"), $1}' "$work/sets" >"$work/roots"
  cluster-phones "$work/treeacc" "$work/sets" "$work/questions.int"
  compile-questions "$1/topo" "$work/questions.int" "$work/questions"
  build-tree "${@:2}" "$work/treeacc" "$work/roots" "$work/questions" "$1/topo" "$work/tree"
  gmm-init-model "$work/tree" "$work/treeacc" "$1/topo" "$work/final.mdl"
}

# The next three work on $work/tree and $work/final.mdl, and on each part's graphs and alignments beside them.

# compile PART LANG
compile() {
  rows_of "$work/feats.$1.scp" "$2/text.int" >"$work/text.$1"
  fstcompile --isymbols="$2/phones.txt" --osymbols="$2/words.txt" "$2/L.txt" |
    fstarcsort --sort_type=olabel >"$work/L.$1.fst"
  compile-train-graphs "$work/tree" "$work/final.mdl" "$work/L.$1.fst" "ark:$work/text.$1" "ark:$work/graphs.$1"
}

# align PART. Silence is favoured, or the phones beside a pause would learn to take it.
align() {
  gmm-boost-silence --boost=1.5 1 "$work/final.mdl" "$work/boosted.$1"
  gmm-align-compiled "${scales[@]}" --beam=10 --retry-beam=40 "$work/boosted.$1" "ark:$work/graphs.$1" \
    "scp:$work/feats.$1.scp" "ark:$work/ali.$1"
}

# accumulate PART
accumulate() { gmm-acc-stats-ali "$work/final.mdl" "scp:$work/feats.$1.scp" "ark:$work/ali.$1" "$work/acc.$1"; }

# reestimate [OPTION...]: one round of Viterbi training.
reestimate() {
  for_parts accumulate
  gmm-sum-accs "$work/acc" "$work"/acc.*
  gmm-est --power=0.25 "$@" "$work/final.mdl" "$work/acc" "$work/next.mdl"
  mv "$work/next.mdl" "$work/final.mdl"
}

# all_alignments: the parts' alignments as one sorted archive, in text.
all_alignments() { cat "$work"/ali.* | copy-int-vector ark:- ark,t:- | sort -k1,1; }
