#!/usr/bin/env bash
# Runs the fuzzers in tests/fuzz side by side, on native code built with AddressSanitizer and UBSan.
#
#   tools/fuzz.sh [SECONDS [TARGET...]]
#
# Needs Linux, clang and its sanitizer runtime (Debian: clang, libclang-rt-dev). The build, its environment, the
# corpora, the logs and any failing input are kept in OUTRIDER_FUZZ_DIR, so that `.venv` never loads a sanitized module.
set -euo pipefail

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(conditions config transcripts detectors wire frames)
work=$(realpath -m "${OUTRIDER_FUZZ_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/outrider-fuzz}")
python=$work/venv/bin/python
cd "$(dirname "$0")/.."

copy_source() {
    mkdir -p "$work/source"
    # Copies keep their times, so only what has changed is compiled again.
    find "$work/source" -type f ! -name '*.so' ! -path "$work/source/build/*" -delete
    tar --create --exclude='*.so' --exclude=__pycache__ --exclude='*.egg-info' \
        core server clients/python examples tests setup.py pyproject.toml README.md | tar --extract -C "$work/source"
}

install() {
    cmp --silent pyproject.toml "$work/installed" && return
    "${PYTHON:-python3}" -m venv "$work/venv"
    "$python" - >"$work/requirements.txt" <<'PYTHON'
import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))
print("atheris", *project["build-system"]["requires"], *project["project"]["dependencies"], sep="\n")
PYTHON
    "$python" -m pip install --quiet --requirement "$work/requirements.txt"
    cp pyproject.toml "$work/installed"
}

build() {
    # setup.py's own -O3 comes last on the command line, and only the override replaces it.
    CC=clang LDSHARED="clang -shared" CCC_OVERRIDE_OPTIONS="#O1" OUTRIDER_DEBUG=1 \
        CFLAGS="-gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function -fno-sanitize-recover=all" \
        "$python" setup.py build_ext --inplace >"$work/build.log" 2>&1 || { cat "$work/build.log" >&2 && false; }
}

fuzz() {
    mkdir -p "$work/corpus/$1" "$work/faults"
    # Python's own allocator is quicker, but its pools would hide an overflow. Two targets run no native code of ours.
    local allocator=malloc
    case $1 in conditions | config) allocator=pymalloc ;; esac
    PYTHONMALLOC=$allocator UBSAN_OPTIONS=print_stacktrace=1 \
        ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=8 \
        PYTHONPATH=core:server:clients/python LD_PRELOAD=$runtime \
        exec "$python" -m tests.fuzz.run "$1" "$work/corpus/$1" -artifact_prefix="$work/faults/$1-" \
        -max_total_time="$seconds" -timeout=60 -detect_leaks=0 -print_final_stats=1 >"$work/$1.log" 2>&1
}

copy_source
cd "$work/source"
install
build
runtime=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so

declare -A running
trap 'kill "${running[@]}" 2>/dev/null || true' EXIT
for target in "${targets[@]}"; do
    fuzz "$target" &
    running[$target]=$!
done

status=0
for target in "${targets[@]}"; do
    if wait "${running[$target]}"; then
        echo "$target: clean, $(awk '/^Done/ { print $2, "executions in", $5, "s" }' "$work/$target.log")"
    else
        echo "$target: FAILED, see $work/$target.log"
        status=1
    fi
    unset "running[$target]"
done
exit $status
