#!/usr/bin/env bash
# Smooths posteriors with a data directory's features and speakers.
# Usage: steps/smooth.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA POSTERIORS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step smooth "$@"
