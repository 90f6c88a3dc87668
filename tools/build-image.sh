#!/usr/bin/env bash
# Builds the image, with Docker if an engine answers and otherwise with buildah.
# Reads IMAGE (the tag), BASE, SEMANTIC, MODEL and BUILDER (docker or buildah). Arguments go to the builder.
set -euo pipefail
cd "$(dirname "$0")/.."

builder=${BUILDER:-$(if docker info >/dev/null 2>&1; then echo docker; else echo buildah; fi)}
if [ "$builder" = docker ]; then
    build=(env DOCKER_BUILDKIT=1 docker build)
elif [ "$builder" = buildah ] && command -v buildah >/dev/null; then
    build=(buildah build --layers --format docker) # the OCI format has no health check
else
    echo "cannot build with $builder: the image needs a running Docker engine, or buildah" >&2
    exit 1
fi

for name in BASE SEMANTIC MODEL; do
    if [ -n "${!name:-}" ]; then build+=(--build-arg "$name=${!name}"); fi
done

# As secrets, these stay out of the image and its history: an index's address may hold a password.
settings=$(mktemp)
trap 'rm -f "$settings"' EXIT
pass_in() { printf "export %s='%s'\n" "$1" "${2//\'/\'\\\'\'}" >>"$settings"; }

for name in PIP_INDEX_URL PIP_DEFAULT_TIMEOUT HF_ENDPOINT "${!HF_HUB_@}"; do
    if [ -n "${!name:-}" ]; then pass_in "$name" "${!name}"; fi
done
if certificates=${PIP_CERT:-${SSL_CERT_FILE:-}} && [ -f "$certificates" ]; then
    build+=(--secret "id=ca,src=$certificates")
    for name in PIP_CERT SSL_CERT_FILE REQUESTS_CA_BUNDLE; do pass_in "$name" /run/secrets/ca; done
fi

"${build[@]}" --secret "id=env,src=$settings" --tag "${IMAGE:-outrider}" "$@" .
