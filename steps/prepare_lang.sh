#!/usr/bin/env bash
# Turns a lexicon and an ARPA model into the text files from which local/kaldi/ compiles a recogniser.
# Usage: steps/prepare_lang.sh [--nj N] [--cmd CMD] [--for NAME=VALUES] [--config FILE] LANG DATA OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step prepare-lang "$@"
