#!/usr/bin/env bash
# Each adapter's types and tests, beside its real framework and a real sidecar. Arguments name the ones to check.
set -euo pipefail

check() {
    local name=$1 module=${1//-/_} bin=.venv-$1/bin log=.venv-$1/tests.log
    make --silent ".venv-$name/installed"
    if [ "$name" != local-model ]; then
        "$bin/mypy" --cache-dir ".venv-$name/mypy" -m "outrider.adapters.$module"
    fi
    local tests=("tests/adapters/test_$module.py")
    [ "$name" != langchain ] || tests+=(tests/adapters/test_langchain_store.py)
    # The output is shown whole, at the end, since several run at once.
    if ! "$bin/pytest" -q -rsf -p no:cacheprovider --confcutdir tests/adapters "${tests[@]}" >"$log" 2>&1; then
        cat "$log" >&2
        return 1
    fi
    echo "$name: $(tail -n 1 "$log")"
    if grep '^SKIPPED' "$log" >&2; then
        return 1
    fi
}

if [ $# -eq 0 ]; then
    make --silent build .venv-uv/installed
    printf '%s\n' crewai openai langchain local-model openai-agents anthropic autogen | xargs -n 1 -P 3 "$0"
fi
for name in "$@"; do
    check "$name"
done
