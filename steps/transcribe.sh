#!/usr/bin/env bash
# Transcribes DATA with a pretrained CTC model, adapted or not.
# Usage: steps/transcribe.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] NETWORK DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step transcribe "$@"
