#!/usr/bin/env bash
# Scores an experiment's systems, writes its RESULTS.md, report.html and results.json, and prints the main tables.
# Usage: steps/report.sh [--config FILE] [OPTIONS] --systems NAMES --exp DIR
# shellcheck source=steps/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"
exec gslpy report "$@"
