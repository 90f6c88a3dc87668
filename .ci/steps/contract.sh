#!/usr/bin/env bash
# The contract is well formed, and breaks no client of the last release. At a release, refresh the baseline:
#     buf build --exclude-source-info -o proto/baseline.binpb
set -euo pipefail

buf lint
buf breaking --against proto/baseline.binpb
