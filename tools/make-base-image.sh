#!/usr/bin/env bash
# Makes a stand-in for the slim Python image, for a host that reaches Debian's packages and no image registry.
# Like that image it has Python and its headers, and no compiler. Needs root, debootstrap and buildah.
set -euo pipefail
name=${1:?usage: make-base-image.sh NAME [MIRROR]}

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=ca-certificates,python3-dev,python3-venv bookworm "$root" "${@:2}" >/dev/null
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/usr/share/{doc,locale}/*

container=$(buildah from scratch)
buildah add --quiet "$container" "$root" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm --format docker "$container" "$name"
