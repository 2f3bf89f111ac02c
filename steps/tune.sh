#!/usr/bin/env bash
# Chooses the smoothing's settings on a dev set.
# Usage: steps/tune.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA POSTERIORS LABELS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step tune "$@"
