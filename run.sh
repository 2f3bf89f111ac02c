#!/usr/bin/env bash
# The recipe, from a corpus to a table of results. Stages resume: what is done and current is kept.
#
# Usage: ./run.sh [--recipe NAME] [--stage N] [--stop-stage N] [OPTIONS]
#
#   --recipe NAME    a file in recipes/: timit-sample (the default), timit, timit-kaldi, kaldi-data, synthetic
#   --stage N        the first stage to run, and --stop-stage N the last:
#                    0 manifests, 1 data, 2 features, 3 train, 4 forward, 5 tune, 6 smooth, 7 score
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
stages=(manifests data features train forward tune smooth score)

fail() {
  echo "run.sh: error: $*" >&2
  exit 2
}

recipe='' corpus='' task='' stage=0 stop_stage=7 help=false configured=false
options=()
while (($#)); do
  name=${1%%=*}
  case ${name//_/-} in
    -h | --help) help=true ;;
    --recipe | --corpus | --task | --stage | --stop-stage)
      if [[ $1 == *=* ]]; then value=${1#*=}; else value=${2-} && shift; fi
      [[ -n $value ]] || fail "$name needs a value"
      name=${name#--}
      printf -v "${name//-/_}" %s "$value"
      ;;
    --config | --layout) configured=true options+=("$1") ;;
    *) options+=("$1") ;;
  esac
  shift
done
[[ $stage =~ ^[0-7]$ && $stop_stage =~ ^[0-9]+$ ]] || fail "stages are numbered 0 to 7"
((stage <= 10#$stop_stage)) || fail "--stop-stage is before --stage"
[[ -z $recipe || -f $here/recipes/$recipe.conf ]] || fail "no recipe $recipe: see $here/recipes"

# shellcheck source=path.sh
. "$here/path.sh"
# shellcheck source=cmd.sh
. "$here/cmd.sh"
if $help; then
  sed -n '2,/^set /s/^# \{0,1\}//p' "$here/run.sh"
  if command -v gslpy >/dev/null; then gslpy stage --help | sed -n '/^Options/,$p'; fi
  exit
fi
command -v gslpy >/dev/null || "$here/local/install.sh"

# Only a corpus that nobody asked for may be replaced.
if [[ -z $recipe && $task == prosody ]]; then
  recipe=prosody
elif [[ -z $recipe$corpus ]] && ! $configured && ! gslpy fetch-sample >/dev/null; then
  echo "run.sh: running the SYNTHETIC recipe instead. Its figures say nothing about speech." >&2
  recipe=synthetic
fi
recipe=${recipe:-timit-sample}

for ((number = stage; number <= 10#$stop_stage && number < ${#stages[@]}; number++)); do
  GSLPY_CMD=$gslpy_cmd GSLPY_EXP=exp/$recipe gslpy stage "${stages[number]}" --config "$here/recipes/$recipe.conf" \
    ${corpus:+--corpus "$corpus"} ${task:+--task "$task"} ${options[@]+"${options[@]}"}
done
