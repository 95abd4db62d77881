# What the commands in this folder share. Each sources it.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
source "$root/scripts/setup.sh"

# Call it before building. Results record it, so that bench/publish can refuse stale binaries.
note_commit() {
    local started
    started=$(date +%s.%N)
    EXTATTN_BUILT_FROM=$(python3 -I "$root/python/extattn/report/checkout.py")@$started
    export EXTATTN_BUILT_FROM
    unset EXTATTN_GENERATORS_DIR  # generators from elsewhere may be another commit's
}

build_with_packages() {
    note_commit
    build_target all
    install_packages "$@"
}

install_packages() {
    local each
    for each in "$@"; do install_python_packages "$each"; done
}

build_for_pretrained_models() {
    build_with_packages train onnx peers pretrained calibration
    export CI=true  # so that NNCF sends no telemetry
}

run_module() {
    PYTHONPATH=$root/bench:$root/examples:$root/python:$root/tests exec "$venv/bin/python" -m "$@"
}
