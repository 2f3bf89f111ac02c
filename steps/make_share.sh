#!/usr/bin/env bash
# Chooses the training utterances whose labels may be used, into OUT/utt2spk.
# Usage: steps/make_share.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --percent N DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step make-share "$@"
