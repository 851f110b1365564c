name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the image, the chart and the archive
        run: |
          make dist HELM=helm OUT=dist IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          # This fails unless the tag is the program's own version.
          test -f "dist/drover-${GITHUB_REF_NAME#v}-linux-$ARCHITECTURE.tar.gz"
          mv dist/drover-image.tar "dist/drover-image-$ARCHITECTURE.tar"
          [[ $ARCHITECTURE == amd64 ]] || rm dist/*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - uses: azure/setup-helm@v4
      - name: Sign in to the registry
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Push one image for both architectures, and the chart
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          for architecture in amd64 arm64; do
            skopeo copy "oci-archive:drover-image-$architecture.tar" "docker://$image-$architecture"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          helm push drover-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the files with their checksums
        run: |
          sha256sum drover-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "What has changed, and how to upgrade, is in CHANGELOG.md." drover-* SHA256SUMS
