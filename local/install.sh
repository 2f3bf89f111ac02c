#!/usr/bin/env bash
# Makes .venv and installs gslpy in it. Usage: local/install.sh [EXTRAS], such as "test,benchmark".
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
extras=${1:-}

if [[ ! -f pyproject.toml ]]; then
  echo "gslpy is not on PATH: activate the environment that it is installed in" >&2
  exit 1
fi
stamps=() current=true
for extra in '' ${extras//,/ }; do
  stamps+=(".venv/installed-$extra")
  [[ .venv/installed-$extra -nt pyproject.toml ]] || current=false
done
if [[ -x .venv/bin/gslpy ]] && $current; then
  exit 0
fi
python=python$(<.python-version) # every dependency has a wheel for it
"$python" -c '' 2>/dev/null || python=python3
python=${PYTHON:-$python}
new_enough='import sys; sys.exit(sys.version_info < (3, 14))'
if ! "$python" -c "$new_enough"; then
  echo "gslpy needs Python 3.14 or later; name one with PYTHON=..." >&2
  exit 1
fi

echo "Installing gslpy and PyTorch in $PWD/.venv. This takes a few minutes, once." >&2
# An environment of a Python that is too old is made anew.
.venv/bin/python -c "$new_enough" 2>/dev/null || "$python" -m venv --clear .venv
.venv/bin/python -c 'import pip' 2>/dev/null || .venv/bin/python -m ensurepip >/dev/null
if ! .venv/bin/python -m pip install --editable ".${extras:+[$extras]}" >.venv/install.log 2>&1; then
  tail -n 20 .venv/install.log >&2
  rm -f .venv/bin/gslpy
  echo "The installation failed: see $PWD/.venv/install.log" >&2
  exit 1
fi
.venv/bin/python -m compileall -q gslpy # as pip does for a wheel, since Python may not be allowed to later
touch "${stamps[@]}"
