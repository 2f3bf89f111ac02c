#!/usr/bin/env bash
# Runs the tests, after installing what they need. Arguments go to pytest: -m slow runs the long ones.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
local/install.sh test
PATH=$PWD/.venv/bin:$PATH exec .venv/bin/python -m pytest --numprocesses logical --maxprocesses 4 --dist worksteal "$@"
