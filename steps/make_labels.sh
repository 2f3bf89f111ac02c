#!/usr/bin/env bash
# Writes one label a frame.
# Usage: steps/make_labels.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA LABELS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step make-labels "$@"
