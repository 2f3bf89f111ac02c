#!/usr/bin/env bash
# Makes train, train-3min, dev and test for --task words from AN4 (github.com/cmusphinx/an4).
# Usage: local/prepare_an4.sh CORPUS OUT. CORPUS has etc/ and wav/.
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/common.sh"
exec gslpy split-corpus an4 "$@"
