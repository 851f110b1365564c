#!/usr/bin/env bash
# Writes the packaged chart and the archive of the static program. The chart's default image is the one that is named.
set -euo pipefail
usage='usage: deploy/dist.sh PROGRAMS_DIR NAME:TAG DIR'
programs=${1:?$usage} image=${2:?$usage} out=${3:?$usage}
root=$(dirname "$0")/..
version=$("$programs/drover" --version)
version=${version##* }
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$root/charts/drover" "$work/chart"
sed -i "/^image:/,/^[a-z]/ { s|^  repository: .*|  repository: ${image%:*}|; s|^  tag: .*|  tag: \"${image##*:}\"|; }" "$work/chart/values.yaml"
"${HELM:-helm}" package "$work/chart" --version "$version" --app-version "$version" --destination "$out" >/dev/null

cp "$programs/drover" "$root/LICENSE" "$work"
tar --create --mtime=@0 --owner=0 --group=0 --numeric-owner --directory "$work" drover LICENSE |
  gzip --no-name >"$out/drover-$version-linux-$architecture.tar.gz"
