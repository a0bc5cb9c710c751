name: Nix

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  flake-check:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: cachix/install-nix-action@v31
        with:
          # The VM test asks for kvm. On a runner without it, QEMU falls back to emulation.
          extra_nix_config: system-features = nixos-test benchmark big-parallel kvm
      - run: nix flake check --print-build-logs --keep-going --no-update-lock-file
      - run: nix develop --command cargo --version
