# shellcheck shell=bash
# Puts gslpy on PATH. To use it in your own shell: . ./path.sh
gslpy_root=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)
command -v gslpy >/dev/null || export PATH="$gslpy_root/.venv/bin:$PATH"
# Kaldi's programs, if they were installed here. Any that are on PATH already come first.
[[ ! -d $gslpy_root/.kaldi/bin || :$PATH: == *":$gslpy_root/.kaldi/bin:"* ]] || export PATH="$PATH:$gslpy_root/.kaldi/bin"
