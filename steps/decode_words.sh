#!/usr/bin/env bash
# Pipes smoothed posteriors into Kaldi's decoder, in one pass or two. OUT gets lat.JOB.gz, num_jobs and text.
# Usage: steps/decode_words.sh [--passes 1|2] [--priors FILE | --model FILE] [--nj N] [--cmd CMD] [OPTIONS] GRAPH DATA POSTERIORS OUT
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy step decode-words "$@"
