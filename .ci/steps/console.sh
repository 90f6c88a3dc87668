#!/usr/bin/env bash
# The web console, in a real Chromium. Without one its tests fail, and never skip.
set -euo pipefail

if ! command -v chromium >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-liberation >/dev/null
fi

pytest -q -rs -m integration tests/console
