#!/usr/bin/env bash
# Writes one pitch-accent label a frame.
# Usage: steps/accent_labels.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA TONES OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step accent-labels "$@"
