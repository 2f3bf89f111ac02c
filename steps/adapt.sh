#!/usr/bin/env bash
# Adapts a pretrained CTC model to the transcribed speech of DATA.
# Usage: steps/adapt.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] NETWORK DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step adapt "$@"
