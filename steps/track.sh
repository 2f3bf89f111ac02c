#!/usr/bin/env bash
# Writes a tracker's predictions, as a script file or a data directory.
# Usage: steps/track.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA MODEL OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step track "$@"
