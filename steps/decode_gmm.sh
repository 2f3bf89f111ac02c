#!/usr/bin/env bash
# Recognises phones with a GMM-HMM.
# Usage: steps/decode_gmm.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] [OPTIONS] DATA MODEL OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step decode-gmm "$@"
