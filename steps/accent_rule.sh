#!/usr/bin/env bash
# Writes a baseline's pitch-accent decisions.
# Usage: steps/accent_rule.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step accent-rule "$@"
