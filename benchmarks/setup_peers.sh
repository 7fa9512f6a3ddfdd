#!/bin/sh
# Install the libraries that the benchmarks race against, under .peers/. Safe to run again.
set -eu
peers="$(cd "$(dirname "$0")/.." && pwd)/.peers"
mkdir -p "$peers"

python_peer() {
    directory="$peers/$1"
    shift
    [ -f "$directory/.ready" ] && return
    "${PYTHON:-python3}" -m venv "$directory"
    "$directory/bin/pip" install --quiet "$@"
    touch "$directory/.ready"
}

# adelie is built against NumPy 1, so it cannot share an environment with the rest.
python_peer adelie "adelie==1.1.52" "numpy<2"
python_peer python glum celer skglm

# The other R peers of the suite `methods` are not on conda-forge. docs/performance.md lists them.
if [ ! -f "$peers/r/.ready" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "R glmnet is installed with micromamba, which is not on the PATH." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$peers/r" --channel conda-forge \
        "r-glmnet=5.0" r-jsonlite r-survival r-mass r-statmod r-lars r-elasticnet \
        r-quantreg r-conquer r-leaps r-smurf
    touch "$peers/r/.ready"
fi
