#!/usr/bin/env bash
# shellcheck disable=SC2154 # start.sh sets the options
# Word errors of a Kaldi hybrid: without smoothing, with it, and with Kaldi's speaker adaptation (fMLLR).
#
# Usage: ./run.sh --task words --recipe kaldi-data --corpus DIR [OPTIONS]. The stages are numbered as in run.sh.
# DIR has train, dev and test, each with a `text`, and lang/ with a lexicon.txt and an ARPA model.
# Without lang/, or without a corpus, the task is that of local/run_ctc_words.sh: a pretrained model.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A system is a network, hybrid or fmllr, alone or with a smoothing: NET+HOW. bias, poll and propagation are parts of
# 1pass, each by itself. The report finds a system's decoding in $run/NET/HOW/{part}, or in $run/NET/unsmoothed/{part}.
task=words
fractions=100
systems="hybrid hybrid+1pass hybrid+2pass hybrid+tuned fmllr fmllr+2pass"
slow_systems="hybrid+bias hybrid+poll hybrid+propagation fmllr+1pass"
other_systems=$(echo fmllr+{bias,poll,propagation})
default_nj=$((2 * $(getconf _NPROCESSORS_ONLN)))
without_lang=$root/local/run_ctc_words.sh
. "$root/local/start.sh"

hash latgen-faster-mapped fstcompile 2>/dev/null ||
  fail "this task needs Kaldi's programs on PATH; get them with: micromamba create -p $root/.kaldi -c conda-forge 'kaldi=*=cpu*'"
corpus_options+=(--require-labels false)

leaves=auto # the most tied states: one for every 7.3 seconds of training speech
decoder=(--acoustic-scale 0.15 --beam 13 --max-active 1500 --lattice-beam 6)
lang=$exp/lang gmm_features=$exp/features/gmm/feats.scp
input=$exp/features/input # the networks hear the same features as the GMMs, adapted or not
adapting=false
if [[ " $systems" == *" fmllr"* ]]; then adapting=true; fi
# kaldi OUT SCRIPT ARGUMENT...: runs one of local/kaldi/ as a step. It writes the folder in which OUT is.
kaldi() { "$root"/steps/program.sh "${jobs[@]}" --nj 1 "$1" -- "$root/local/kaldi/$2.sh" "${@:3}" "${1%/*}"; }

if stage 0 manifests; then
  "$root"/steps/prepare.sh "${jobs[@]}" "${corpus_options[@]}" "$exp/manifests"
fi

if stage 1 data; then
  "$root"/steps/make_data.sh "${jobs[@]}" "$exp/manifests" "$exp/data"
  [[ -f $exp/data/all/text ]] || fail "$corpus: train, dev and test each need a \`text\` with the words that are said"
  "$root"/steps/prepare_lang.sh "${jobs[@]}" "$corpus/lang" "$exp/data/all" "$lang"
fi

if stage 2 features; then
  "$root"/steps/make_features.sh "${jobs[@]}" --kind "$band" ${channel:+--channel "$channel"} \
    "$exp/data/all" "$exp/features/mfcc.scp"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$exp/features/mfcc.scp" "$data/{set}/feats.scp"
  "$root"/steps/make_share.sh "${jobs[@]}" --percent "{share}" --seed "{seed}" "$data/train" "$run"
  kaldi "$gmm_features" make_features "$exp/features/mfcc.scp" "$exp/data/all/spk2utt"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$gmm_features" "$input/{set}"
fi

if stage 3 train; then
  tri=("$lang" "$run/tri/tree" "$run/tri/final.mdl")
  kaldi "$run/tri/final.mdl" train_triphones "$lang" "$gmm_features" "$run/utt2spk" "$leaves"
  kaldi "$run/tri/graph/HCLG.fst" make_graph "${tri[@]}" 0.1
  kaldi "$run/align/train/pdfs.ark" align "${tri[@]}" "$gmm_features" "$run/utt2spk"
  kaldi "$run/align/dev/pdfs.ark" align "${tri[@]}" "$gmm_features" "$data/dev/utt2spk"

  # train DATA NET: a TDNN on the tied states.
  train() {
    "$root"/steps/train.sh "${jobs[@]}" --config "$root/local/conf/tdnn.conf" --config "$run/align/train/classes.conf" \
      --dropout 0.1 ${epochs:+--epochs "$epochs"} --seed "{seed}" --device "$device" --utterances "$run/utt2spk" \
      --labels "$run/align/train/pdfs.ark" --dev-labels "$run/align/dev/pdfs.ark" "$1/train" "$1/dev" "$run/$2"
  }
  train "$input" hybrid
  if $adapting; then # the same again, on features that are adapted to each speaker's alignments
    kaldi "$run/sat/final.mdl" train_sat "$run/tri/final.mdl" "$run/align/train/ali.ark" "$gmm_features" "$data/train/spk2utt"
    for set in train dev; do
      kaldi "$run/sat/$set/feats.scp" fmllr "$run/sat/final.mdl" "$run/align/$set/ali.ark" "$gmm_features" "$data/$set/spk2utt"
      "$root"/steps/subset.sh "${jobs[@]}" "$data/$set" "$run/sat/$set/feats.scp" "$run/sat/data/$set"
    done
    train "$run/sat/data" fmllr
  fi
fi

if stage 4 forward; then
  "$root"/steps/forward.sh "${jobs[@]}" --device "$device" "$input/{part}" "$run/hybrid/model.npz" "$run/hybrid/{part}.scp"
fi

if stage 5 tune && wants hybrid+tuned; then
  "$root"/steps/tune.sh "${jobs[@]}" --objective decoder --units states --device "$device" \
    --train-labels "$run/align/train/pdfs.ark" --train-features "$data/train/feats.scp" --train-utt2spk "$data/train/utt2spk" \
    "$data/dev" "$run/hybrid/dev.scp" "$run/align/dev/pdfs.ark" "$run/hybrid/tuned"
fi

if stage 6 decode; then
  # decode NET HOW OPTION...: the lattices, and their best paths at each weight of the language model.
  decode() {
    "$root"/steps/decode_words.sh "${jobs[@]}" "${decoder[@]}" --device "$device" --priors "$run/align/train/counts" "${@:3}" \
      "$run/tri/graph" "$data/{part}" "$run/$1/{part}.scp" "$run/$1/$2/{part}"
    kaldi "$run/$1/$2/scoring_{part}/paths" best_paths "$lang/words.txt" "$run/$1/$2/{part}"
  }
  decode hybrid unsmoothed --strength 0
  if $adapting; then # a new speaker's features are adapted to what the first network heard
    kaldi "$run/fmllr/adapted_{part}/feats.scp" fmllr "$run/sat/final.mdl" "$run/hybrid/unsmoothed/{part}" \
      "$gmm_features" "$data/{part}/spk2utt"
    "$root"/steps/subset.sh "${jobs[@]}" "$data/{part}" "$run/fmllr/adapted_{part}/feats.scp" "$run/fmllr/data/{part}"
    "$root"/steps/forward.sh "${jobs[@]}" --device "$device" "$run/fmllr/data/{part}" "$run/fmllr/model.npz" "$run/fmllr/{part}.scp"
    decode fmllr unsmoothed --strength 0
  fi
  for net in hybrid fmllr; do
    if wants $net+1pass; then decode $net 1pass --passes 1; fi
    if wants $net+2pass; then decode $net 2pass --passes 2; fi
    if wants $net+tuned; then decode $net tuned --passes 2 --model "$run/$net/tuned/model.npz"; fi
    if wants $net+bias; then decode $net bias --passes 1 --vote-weight 0 --bias-weight 1.5; fi
    if wants $net+poll; then decode $net poll --passes 1 --bias-weight 0; fi
    if wants $net+propagation; then decode $net propagation --passes 1 --vote-weight 0; fi
  done
fi

if stage 7 score; then
  "$root"/steps/report.sh "${report_options[@]}" --systems "$systems"
fi
