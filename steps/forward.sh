#!/usr/bin/env bash
# Writes a first pass's posteriors, as a data directory.
# Usage: steps/forward.sh [--nj N] [--cmd CMD] [--config FILE] [OPTIONS] DATA MODEL OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step forward "$@"
