#!/usr/bin/env bash
# Trains detectors of landmarks or of manner onsets.
# Usage: steps/train_landmarks.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --phones FILE TRAIN DEV OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step train-landmarks "$@"
