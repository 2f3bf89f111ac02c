# shellcheck shell=bash disable=SC2034,SC2154
# Sourced by run.sh and by each local/run_<task>.sh, once they have set $root, $task and their defaults.
#
# It installs gslpy if need be, reads the options, and goes over to another task's script if they name one. Then each
# option is a variable ($exp, $corpus, $epochs...), and so are the paths, lists and functions at the end of this file.

fail() {
  echo "${0##*/}: error: $*" >&2
  exit 2
}

arguments=("$@") options=()
own_task=$task recipe='' corpus='' task='' stage=0 stop_stage=7 help=false configured=false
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
[[ -z $recipe || -f $root/recipes/$recipe.conf ]] || fail "no recipe $recipe: see $root/recipes"

# shellcheck source=path.sh
. "$root/path.sh"
# shellcheck source=cmd.sh
. "$root/cmd.sh"
if $help; then
  sed -n '/^# shellcheck/d; 2,/^set /s/^# \{0,1\}//p' "$0"
  if command -v gslpy >/dev/null; then gslpy recipe options --help | sed -n '/^Options/,$p'; fi
  exit
fi
command -v gslpy >/dev/null || "$root/local/install.sh"

go_to_task() {
  [[ $1 != "$own_task" ]] || return 0
  local script=$root/local/run_$1.sh
  [[ $1 != frames ]] || script=$root/run.sh
  [[ ! -f $script ]] || exec "$script" "${arguments[@]}"
}
[[ -z $task ]] || go_to_task "$task"

# Only a corpus that nobody asked for may be replaced.
sample=''
if [[ -z $recipe && $own_task == prosody ]]; then
  recipe=prosody
elif [[ -z $recipe$corpus ]] && ! $configured && ! sample=$(gslpy fetch-sample); then
  echo "${0##*/}: running the SYNTHETIC recipe instead. Its figures say nothing about speech." >&2
  recipe=synthetic
fi
recipe=${recipe:-timit-sample}

# A recipe's file overrides the script's defaults, and the command line overrides both.
options=(--config "$root/recipes/$recipe.conf" ${corpus:+--corpus "$corpus"} ${options[@]+"${options[@]}"})
quick_systems=$systems
settings=$(gslpy recipe options --default "task=$own_task" --default "exp=exp/$recipe" --default "cmd=$gslpy_cmd" \
  --default "fractions=$fractions" --default "nj=${default_nj:-1}" ${task:+--task "$task"} "${options[@]}")
while IFS= read -r line; do printf -v "${line%%=*}" %s "${line#*=}"; done <<<"$settings"
go_to_task "$task"
[[ -z ${without_lang-} || (-n $corpus && -d $corpus/lang) ]] || exec "$without_lang" "${arguments[@]}"
if ${needs_transformers-false} && [[ $(command -v gslpy) -ef $root/.venv/bin/gslpy ]]; then
  compgen -G "$root/.venv/lib/*/site-packages/transformers" >/dev/null || "$root/local/install.sh" pretrained
fi
if [[ $layout == timit-sample && -z $corpus && $task != prosody ]]; then sample=${sample:-$(gslpy fetch-sample)}; fi

# among WORD LIST: whether the list, of words with spaces between them, has the word.
among() { [[ " ${2//$'\n'/ } " == *" $1 "* ]]; }

read -ra asked <<<"${systems//,/ }"
systems=''
for name in ${asked[@]+"${asked[@]}"}; do
  among "$name" "all best $quick_systems $slow_systems $other_systems" ||
    fail "--systems: $name not known in this task; choose from $(xargs <<<"$quick_systems $slow_systems $other_systems")"
  [[ $name != all ]] || name="$quick_systems $slow_systems"
  for one in $name; do among "$one" "best $systems" || systems+="${systems:+ }$one"; done
done
systems=${systems:-$quick_systems}

mkdir -p "$exp"
exec 9>>"$exp/.gslpy.lock"
gslpy recipe lock "$exp" 9
# With these, a step refuses what a skipped stage made under other options.
export GSLPY_OPTIONS GSLPY_FIRST_STAGE=$stage

# --- What the scripts use ---

data="$exp/data/{fold}"                       # has train, dev and test
run="$exp/{fold}/share{share}_seed{seed}"     # has all that is trained on one share of the labels
phones=$exp/manifests/phones.txt
corpus_options=(--layout "$layout" --split "$split" ${tier:+--tier "$tier"})
[[ -z $corpus$sample ]] || corpus_options+=(--corpus "${corpus:-$sample}")
scoring=(--phones "$phones" --fold "$fold" ${phone_map:+--phone-map "$phone_map"})
report_options=("${options[@]}" --task "$task" --exp "$exp" --fractions "$fractions")
if $telephone; then band=telephone; else band=mfcc; fi

# A step that is given these runs once for each value of the names that stand in its arguments.
jobs=(--nj "$nj" --cmd "$cmd" --for "share=$fractions" --for "seed=$seeds" --for "set=train dev test" --for "part=dev test")
folds=''

# stage NUMBER NAME: whether to run that stage. After --stop-stage, the script ends.
stage() {
  (($1 <= 10#$stop_stage)) || exit 0
  if (($1 >= 1)) && [[ -z $folds ]]; then
    folds=$(gslpy recipe folds "$exp/manifests") || exit
    jobs+=(--for "fold=$folds")
  fi
  (($1 >= stage)) || return 1
  export GSLPY_STAGE=$1
  local note=''
  [[ $layout != synthetic && ($task != prosody || -n $corpus) ]] || note=' (SYNTHETIC audio)'
  echo "$(date +%T) ${0##*/}: stage $1: $2$note" >&2
}

# wanted NAME...: prints those of the names that are in $systems.
wanted() {
  local name
  for name; do if among "$name" "$systems"; then echo "$name"; fi; done
}

# wants NAME...: whether any of them is.
wants() { [[ -n $(wanted "$@") ]]; }
