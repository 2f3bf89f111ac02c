#!/usr/bin/env bash
# Trains a small chain (lattice-free MMI) TDNN with Kaldi's programs, on the CPU, from a triphone system's alignments.
# Usage: benchmarks/train_chain.sh LANG GMM ALIGNMENTS FEATS_SCP DIR. DIR gets tree and final.mdl.
# shellcheck source=local/kaldi/common.sh
. "$(dirname "$0")/../local/kaldi/common.sh"
lang=${1:?} gmm=${2:?} alignments=ark:${3:?} features=scp:${4:?}
leaves=600 width=256 epochs=10
parts=(1 2)
biphones=(--context-width=2 --central-position=1)

# A tree of left biphones, each of which can be passed in one frame of 30 ms.
awk '$2 && $1 !~ /^#/ {print $2}' "$lang/phones.txt" >"$work/sets"
awk '{print "shared split", $1}' "$work/sets" >"$work/roots"
echo "<Topology> <TopologyEntry> <ForPhones> $(xargs <"$work/sets") </ForPhones>
  <State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
  <State> 1 </State> </TopologyEntry> </Topology>" >"$work/topo"
columns=$(feat-to-dim "$features" -)
gmm-init-mono "$work/topo" "$columns" "$work/mono.mdl" "$work/mono.tree"
convert-ali --frame-subsampling-factor=3 "$gmm" "$work/mono.mdl" "$work/mono.tree" "$alignments" "ark:$work/ali"
subsample-feats --n=3 "$features" ark:- | acc-tree-stats "${biphones[@]}" "$work/mono.mdl" ark:- "ark:$work/ali" "$work/treeacc"
cluster-phones "${biphones[@]}" "$work/treeacc" "$work/sets" "$work/questions.int"
compile-questions "${biphones[@]}" "$work/topo" "$work/questions.int" "$work/questions"
build-tree "${biphones[@]}" --cluster-thresh=0 --max-leaves=$leaves "$work/treeacc" "$work/roots" "$work/questions" "$work/topo" "$work/tree"
gmm-init-model "$work/tree" "$work/treeacc" "$work/topo" "$work/biphones.mdl"
copy-transition-model "$work/biphones.mdl" "$work/transitions"
pdfs=$(tree-info "$work/tree" | awk '$1 == "num-pdfs" {print $2}')

# The denominator graph, and examples of 1.5 seconds.
ali-to-phones "$gmm" "$alignments" ark:- | chain-est-phone-lm --no-prune-ngram-order=2 --num-extra-lm-states=100 ark:- "$work/phone_lm.fst"
chain-make-den-fst "$work/tree" "$work/transitions" "$work/phone_lm.fst" "$work/den.fst" "$work/normalization.fst"
ali-to-phones --write-lengths "$gmm" "$alignments" ark:- |
  chain-get-supervision --frame-subsampling-factor=3 "$work/tree" "$work/transitions" ark:- "ark:$work/supervision"
nnet3-chain-get-egs --left-context=16 --right-context=16 --num-frames=150 --frame-subsampling-factor=3 \
  "$work/normalization.fst" "$features" "ark:$work/supervision" ark:- |
  nnet3-chain-copy-egs ark:- "ark:$work/egs.1" "ark:$work/egs.2"

# layer NAME TYPE INPUT SETTING...
layer() { printf 'component name=%s type=%s %s\ncomponent-node name=%s component=%s input=%s\n' "$1" "$2" "${*:4}" "$1" "$1" "$3"; }
{
  echo "input-node name=input dim=$columns"
  layer norm0 BatchNormComponent input "dim=$columns"
  below=$columns number=0
  for gap in 1 1 3 3 3 3; do
    layer "affine$((number + 1))" NaturalGradientAffineComponent \
      "Append(Offset(norm$number,-$gap),norm$number,Offset(norm$number,$gap))" \
      "input-dim=$((3 * below)) output-dim=$width max-change=0.75 l2-regularize=0.03"
    below=$width number=$((number + 1))
    layer "relu$number" RectifiedLinearComponent "affine$number" "dim=$width self-repair-scale=1e-5"
    layer "norm$number" BatchNormComponent "relu$number" "dim=$width"
  done
  last="input-dim=$width output-dim=$pdfs param-stddev=0 bias-stddev=0 max-change=1.5 l2-regularize=0.015"
  layer chain NaturalGradientAffineComponent "norm$number" "$last"
  layer xent NaturalGradientAffineComponent "norm$number" "$last learning-rate-factor=5"
  layer log-softmax LogSoftmaxComponent xent "dim=$pdfs"
  echo "output-node name=output input=chain"
  echo "output-node name=output-xent input=log-softmax"
} >"$work/config"
nnet3-init "$work/config" "$work/net"

# train PART EPOCH: the two halves are trained side by side, then averaged.
train() {
  rate=$(awk -v done="$2" -v all=$epochs 'BEGIN {print 0.003 * 0.1 ^ (done / all)}')
  nnet3-chain-copy-egs --frame-shift=$(($2 % 3 - 1)) "ark:$work/egs.$1" ark:- |
    nnet3-chain-shuffle-egs --srand="$2" ark:- ark:- | nnet3-chain-merge-egs --minibatch-size=32 ark:- ark:- |
    nnet3-chain-train --use-gpu=no --xent-regularize=0.1 --leaky-hmm-coefficient=0.1 --l2-regularize=5e-5 \
      --l2-regularize-factor=0.5 --max-param-change=2 "nnet3-copy --learning-rate=$rate $work/net - |" "$work/den.fst" ark:- "$work/net.$1"
}
for epoch in $(seq $epochs); do
  for_parts train "$epoch"
  nnet3-average "$work/net.1" "$work/net.2" "$work/net"
done
nnet3-am-init "$work/transitions" "$work/net" "$work/final.mdl"
mv "$work/tree" "$work/final.mdl" "$dir"
