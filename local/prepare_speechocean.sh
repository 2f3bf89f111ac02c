#!/usr/bin/env bash
# Makes train, dev and test for --task words from speechocean762 (OpenSLR 101).
# Usage: local/prepare_speechocean.sh CORPUS OUT. CORPUS has train/, test/ and WAVE/.
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/common.sh"
exec gslpy split-corpus speechocean "$@"
