#!/usr/bin/env bash
# Checks and splits a corpus, into Lhotse manifests.
# Usage: steps/prepare.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --corpus DIR OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step prepare "$@"
