# A tag vX.Y.Z publishes breakfix's image and the apps', for amd64 and arm64, a chart that names them by digest, and
# binaries for Linux and macOS whose `up` uses them.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
env:
  # The repository variables REGISTRY and REGISTRY_USER and the secret REGISTRY_TOKEN say where, and as whom.
  # REGISTRY is a host and a path, as in registry.example.com/team.
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag, the crate and the chart have one version
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/breakfix/Chart.yaml
          grep -Fx "appVersion: $version" charts/breakfix/Chart.yaml

  image:
    needs: check
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, and see that it runs
        run: |
          docker build --tag breakfix .
          docker run --rm breakfix --version
          images/apps/build docker breakfix-apps
          docker run --rm breakfix-apps kinto version
      - name: Push
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
          for name in breakfix breakfix-apps; do
            docker tag "$name" "$REGISTRY/$name:${GITHUB_REF_NAME#v}-$ARCH"
            docker push "$REGISTRY/$name:${GITHUB_REF_NAME#v}-$ARCH"
          done

  chart:
    needs: image
    runs-on: ubuntu-24.04
    outputs:
      digest: ${{ steps.join.outputs.digest }}
      apps_digest: ${{ steps.join.outputs.apps_digest }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Log in
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
      - name: Join each image's architectures, and push the chart
        id: join
        run: |
          join() {
            local image=$REGISTRY/$1:${GITHUB_REF_NAME#v}
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64" >&2 &&
              docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq -r .digest
          }
          digest=$(join breakfix)
          apps_digest=$(join breakfix-apps)
          printf '%s\n' "digest=$digest" "apps_digest=$apps_digest" >>"$GITHUB_OUTPUT"
          sed -i -e "s|^  repository: .*|  repository: $REGISTRY/breakfix|" -e "s|^  digest: .*|  digest: $digest|" \
            -e "s|^  image: .*|  image: $REGISTRY/breakfix-apps@$apps_digest|" charts/breakfix/values.yaml
          helm lint --strict charts/breakfix
          helm package charts/breakfix
          helm push "breakfix-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"

  binary:
    needs: chart
    strategy:
      matrix:
        include:
          # On the older Ubuntu, since a binary needs at least the glibc that it was built with.
          - { platform: linux-amd64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-amd64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      PLATFORM: ${{ matrix.platform }}
      BREAKFIX_PUBLISHED_IMAGE: ${{ vars.REGISTRY }}/breakfix@${{ needs.chart.outputs.digest }}
      BREAKFIX_PUBLISHED_APPS_IMAGE: ${{ vars.REGISTRY }}/breakfix-apps@${{ needs.chart.outputs.apps_digest }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, and see that it runs
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" build --profile dist --locked --bin breakfix
          target/dist/breakfix --version
          tar -czf "breakfix-$PLATFORM.tar.gz" LICENSE -C target/dist breakfix
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: breakfix-*.tar.gz

  release:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Publish the binaries, with their checksums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum breakfix-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md." \
            breakfix-*.tar.gz SHA256SUMS
