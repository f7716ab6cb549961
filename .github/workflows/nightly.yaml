# Every test, of which `make test` runs only a sample on kind, and that sample on other versions of Kubernetes.
name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: nightly
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: test-full, node: "" }
          # The oldest Kubernetes that the chart allows, and the newest that this kind has an image of.
          - { target: test-sample, node: "kindest/node:v1.30.13" }
          - { target: test-sample, node: "kindest/node:v1.35.0" }
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      KIND_EXPERIMENTAL_PROVIDER: docker
      NODE_IMAGE: ${{ matrix.node }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds the last release from history.
          fetch-depth: 0
      # hack/setup installs etcd and Kubernetes' control plane with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - name: Install what makes the guest with cgroup v2
        if: matrix.target == 'test-full'
        run: sudo apt-get update && sudo apt-get install -y mmdebstrap debian-archive-keyring
      - run: make "$TARGET"
