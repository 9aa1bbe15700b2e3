name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      # Debian, because Ubuntu's chromium package is a snap.
      image: python:3.11-bookworm
      # The fault tests leave orphans for an init to reap, and Ray needs shared memory.
      options: --init --shm-size 4g
    env:
      # The pinned torch comes with CUDA's libraries, which the runner's disk should not hold twice.
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Chromium
        run: apt-get update && apt-get install --yes --no-install-recommends chromium fonts-liberation
      - run: make test
