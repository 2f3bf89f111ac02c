#!/usr/bin/env bash
# Trains a first pass.
# Usage: steps/train.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] TRAIN DEV OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step train "$@"
