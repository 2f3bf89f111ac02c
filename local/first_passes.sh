# shellcheck shell=bash disable=SC2034,SC2154
# Sourced by the scripts that train first passes. A first pass NET is a file of options, local/conf/NET.conf.

known_nets=$(cd "$root/local/conf" && for file in *.conf; do echo "${file%.conf}"; done)

# data_of NET: the folder with the train, dev and test that it reads.
data_of() {
  if [[ $1 == wav2vec2 ]]; then echo "$exp/data/wav2vec2/{fold}"; else echo "$data"; fi
}

# seeds_from NET: sets `seeded` to the options with which tuning may keep the share's labelled frames as seeds.
seeds_from() {
  seeded=(--train-features "$(data_of "$1")/train/feats.scp" --train-utt2spk "$(data_of "$1")/train/utt2spk")
}

# epochs_of NET: the recipe's --epochs, if it is a network.
epochs_of() { grep -Eq '^(--)?first.pass *= *(gmm|knn|cart|svm)' "$root/local/conf/$1.conf" || echo "$epochs"; }

# make_wav2vec2_data: the data directories again, with a pretrained model's states as their features.
make_wav2vec2_data() {
  [[ $band == mfcc ]] || fail "the wav2vec2 systems take the full band; drop --telephone"
  "$root"/steps/make_features.sh "${jobs[@]}" --kind wav2vec2 --pretrained "$pretrained" --device "$device" \
    ${channel:+--channel "$channel"} "$exp/data/all" "$exp/features/wav2vec2.scp"
  "$root"/steps/subset.sh "${jobs[@]}" "$data/{set}" "$exp/features/wav2vec2.scp" "$(data_of wav2vec2)/{set}"
}
