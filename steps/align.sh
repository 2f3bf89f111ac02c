#!/usr/bin/env bash
# Finds times for phone transcripts, from a flat start.
# Usage: steps/align.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --phones FILE DATA CTM
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step align "$@"
