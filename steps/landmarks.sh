#!/usr/bin/env bash
# Writes the detectors' outputs, as a script file or a data directory.
# Usage: steps/landmarks.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA MODEL OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step landmarks "$@"
