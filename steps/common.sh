# shellcheck shell=bash
# Sourced by every step. As in Kaldi, the working directory's path.sh comes first.
if [[ -f path.sh ]]; then
  # shellcheck source=/dev/null
  . ./path.sh
fi
# shellcheck source=path.sh
. "$(dirname "${BASH_SOURCE[0]}")/../path.sh"
command -v gslpy >/dev/null || {
  echo "$0: gslpy is not on PATH: install it, or run its local/install.sh" >&2
  exit 1
}
