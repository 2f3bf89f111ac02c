# shellcheck shell=bash
# Puts gslpy on PATH. To use it in your own shell: . ./path.sh
gslpy_root=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)
command -v gslpy >/dev/null || export PATH="$gslpy_root/.venv/bin:$PATH"
