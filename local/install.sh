#!/usr/bin/env bash
# Makes .venv and installs gslpy in it. Usage: local/install.sh [EXTRAS], such as "test,benchmark".
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
extras=${1:-}

if [[ ! -f pyproject.toml ]]; then
  echo "gslpy is not on PATH: activate the environment that it is installed in" >&2
  exit 1
fi
stamp=".venv/installed-$extras"
if [[ -x .venv/bin/gslpy && $stamp -nt pyproject.toml ]]; then
  exit 0
fi
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "gslpy needs Python 3.11 or later; name one with PYTHON=..." >&2
  exit 1
fi

echo "Installing gslpy and PyTorch in $PWD/.venv. This takes a few minutes, once." >&2
"$python" -m venv .venv
if ! .venv/bin/python -m pip install --editable ".${extras:+[$extras]}" >.venv/install.log 2>&1; then
  tail -n 20 .venv/install.log >&2
  rm -f .venv/bin/gslpy
  echo "The installation failed: see $PWD/.venv/install.log" >&2
  exit 1
fi
.venv/bin/python -m compileall -q gslpy # as pip does for a wheel, since Python may not be allowed to later
touch "$stamp"
