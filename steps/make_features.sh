#!/usr/bin/env bash
# Computes features, as a script file or as a copy of the data directory.
# Usage: steps/make_features.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step make-features "$@"
