#!/usr/bin/env bash
# Writes every generated file under the given directory, laid out as in the repository.
# `make generate` gives it the repository; `make lint` gives it an empty directory to compare.
set -euo pipefail
out=$(realpath "${1:?usage: deploy/generate.sh DIR}")
cd "$(dirname "$0")/.."

mkdir -p "$out/crds" "$out/charts/drover/files/crds" "$out/deploy"
rm -f "$out"/charts/drover/files/crds/*.yaml
cargo run -q -- crds --out-dir "$out/crds"
# Copies, since Helm warns about a symbolic link on every command.
cp "$out"/crds/*.yaml "$out/charts/drover/files/crds"
cp deploy/alerts.yaml "$out/charts/drover/files"

rendered=$("${HELM:-helm}" template drover charts/drover \
  --namespace drover-system --kube-version 1.33.0 --set crds.install=false)
{
  cat <<'YAML'
# Generated from charts/drover by `make generate`. Do not edit.
# Install with: kubectl apply -f crds/ -f deploy/drover.yaml
# Remove with:  kubectl delete -f deploy/drover.yaml -l 'app.kubernetes.io/component notin (fence-anchor,namespace)'
apiVersion: v1
kind: Namespace
metadata:
  name: drover-system
  labels:
    app.kubernetes.io/component: namespace
    pod-security.kubernetes.io/enforce: restricted
YAML
  # Blank lines differ between versions of Helm, and Helm does not manage these objects.
  grep -Ev '^$|^# Source: |app.kubernetes.io/managed-by: Helm$' <<<"$rendered"
} >"$out/deploy/drover.yaml"
