#!/usr/bin/env bash
# Packs the static programs `drover` and `drover-task` into an OCI image archive. The same programs always give the
# same archive. It has Docker's manifest too, so that every version of `docker load` takes it.
set -euo pipefail
usage='usage: deploy/image.sh PROGRAMS_DIR NAME:TAG FILE'
programs=${1:?$usage} name=${2:?$usage} file=${3:?$usage}
fail() { echo "deploy/image.sh: $1" >&2; exit 1; }

[[ $name =~ ^[a-z0-9][a-z0-9._:/-]*:[A-Za-z0-9_][A-Za-z0-9._-]*$ ]] ||
  fail "\"$name\" is no image name with a tag, such as registry.example.com/drover:1.0; names are in lower case"
# A container runtime looks for the name as a kubelet completes it.
case $name in
  localhost/*) ;;
  */*) [[ ${name%%/*} == *[.:]* ]] || name=docker.io/$name ;;
  *) name=docker.io/library/$name ;;
esac
case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) fail "there is no image for $(uname -m)" ;;
esac
for program in drover drover-task; do
  [[ -f $programs/$program ]] || fail "there is no $programs/$program"
  [[ $(ldd "$programs/$program" 2>&1) != *'=>'* ]] || fail "$programs/$program needs shared libraries, and the image has none"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/blobs/sha256"
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=0755 "$@"; }

# Stores standard input as a blob, and prints its digest.
store() {
  cat >"$work/blob"
  local sum
  sum=$(sha256sum <"$work/blob")
  mv "$work/blob" "$work/blobs/sha256/${sum%% *}"
  echo "${sum%% *}"
}

# Prints the fields that refer to a blob of this type.
describe() {
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' \
    "$1" "$2" "$(wc -c <"$work/blobs/sha256/$2")"
}

platform="\"architecture\":\"$architecture\",\"os\":\"linux\""
layer=$(pack --dereference --hard-dereference --directory "$programs" drover drover-task | store)
config=$(store <<JSON
{$platform,"config":{"User":"65532:65532","Entrypoint":["/drover"]},"rootfs":{"type":"layers","diff_ids":["sha256:$layer"]}}
JSON
)
manifest=$(store <<JSON
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
"config":{$(describe config.v1+json "$config")},"layers":[{$(describe layer.v1.tar "$layer")}]}
JSON
)
cat >"$work/index.json" <<JSON
{"schemaVersion":2,"manifests":[{$(describe manifest.v1+json "$manifest"),"platform":{$platform},
"annotations":{"io.containerd.image.name":"$name","org.opencontainers.image.ref.name":"$name"}}]}
JSON
cat >"$work/manifest.json" <<JSON
[{"Config":"blobs/sha256/$config","RepoTags":["$name"],"Layers":["blobs/sha256/$layer"]}]
JSON
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/oci-layout"

mkdir -p "$(dirname "$file")"
pack --directory "$work" blobs index.json manifest.json oci-layout >"$file"
