#!/usr/bin/env bash
# Takes a data directory's utterances out of a script file.
# Usage: steps/subset.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] DATA TABLE OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step subset "$@"
