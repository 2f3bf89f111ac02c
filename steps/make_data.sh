#!/usr/bin/env bash
# Makes the data directories of a prepared corpus.
# Usage: steps/make_data.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] MANIFESTS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step make-data "$@"
