#!/usr/bin/env bash
# Smooths posteriors and decodes phones.
# Usage: steps/decode.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] --model FILE DATA POSTERIORS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step decode "$@"
