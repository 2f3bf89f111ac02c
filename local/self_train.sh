# shellcheck shell=bash disable=SC2154
# Sourced by the scripts that train first passes.

# self_train: makes $run/self-trained/model.npz. The teacher, $run/augmented at first, labels all of train, and its
# posteriors are smoothed around the labelled frames. A student learns from those, and teaches in the next round.
self_train() {
  local teacher=$run/augmented student round share partial=''
  for share in $fractions; do [[ $share == 100 ]] || partial+=" $share"; done
  local each=("${jobs[@]}" --for "share=$partial" --device "$device")
  seeds_from augmented

  for ((round = 1; round <= rounds; round++)); do
    if ((round < rounds)); then student=$run/self-trained$round; else student=$run/self-trained; fi
    "$root"/steps/forward.sh "${each[@]}" --for "set=train dev" "$data/{set}" "$teacher/model.npz" "$teacher/{set}.scp"
    "$root"/steps/tune.sh "${each[@]}" "${scoring[@]}" --train-labels "$run/ali.ark" "${seeded[@]}" \
      "$data/dev" "$teacher/dev.scp" "$data/dev/ali.ark" "$teacher/tuned"
    "$root"/steps/smooth.sh "${each[@]}" --model "$teacher/tuned/model.npz" --phones "$phones" \
      --seed-labels "$run/ali.ark" "$data/train" "$teacher/train.scp" "$teacher/tuned/train.scp"
    "$root"/steps/train.sh "${each[@]}" --config "$root/local/conf/self-trained.conf" ${epochs:+--epochs "$epochs"} \
      --seed "{seed}" --phones "$phones" --utterances "$run/utt2spk" --labels "$run/ali.ark" \
      --dev-labels "$data/dev/ali.ark" --soft-targets "$teacher/tuned/train.scp" "$data/train" "$data/dev" "$student"
    teacher=$student
  done

  # With every label there is nothing left to teach, so the teacher stands in.
  if among 100 "$fractions"; then
    "$root"/steps/program.sh "${jobs[@]}" --cmd local --for share=100 "$run/self-trained/model.npz" -- \
      cp "$run/augmented/model.npz" "$run/self-trained/model.npz"
  fi
}
