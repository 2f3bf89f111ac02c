#!/usr/bin/env bash
# Trains a predictor of continuous targets.
# Usage: steps/train_tracker.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] TRAIN DEV TARGETS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step train-tracker "$@"
