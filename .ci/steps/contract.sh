#!/usr/bin/env bash
# The contract is well formed, and breaks no client of the last release. `make baseline` freezes what is new.
set -euo pipefail

buf lint
buf breaking --against proto/baseline.binpb
