#!/usr/bin/env bash
# Trains a GMM-HMM phone recogniser.
# Usage: steps/train_gmm.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --phones FILE TRAIN DEV OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step train-gmm "$@"
