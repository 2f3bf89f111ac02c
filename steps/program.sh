#!/usr/bin/env bash
# Runs your own program as a step: it is redone only if a file that it names has changed.
# Usage: steps/program.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] OUT -- COMMAND...
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step program "$@"
