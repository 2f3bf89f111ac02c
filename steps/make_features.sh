#!/usr/bin/env bash
# Copies a data directory and gives the copy a feats.scp.
# Usage: steps/make_features.sh [--nj N] [--cmd CMD] [--config FILE] [OPTIONS] DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step make-features "$@"
