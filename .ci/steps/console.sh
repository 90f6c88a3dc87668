#!/usr/bin/env bash
# The web console, in a real Chromium, and its decisions in Firefox too. A test that skips fails the step.
set -euo pipefail

.ci/debian.sh

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# The tests mostly wait for a page's next update, so two workers keep about one core busy.
pytest -q -rsfE -n 2 --dist loadfile -m integration tests/console | tee "$log"
if grep -q '^SKIPPED' "$log"; then
    echo "console: tests were skipped" >&2
    exit 1
fi
