name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The oldest, the image's, and the newest for which the CEL library has a wheel.
        python: ["3.11", "3.12", "3.14"]
    container:
      image: python:${{ matrix.python }}-bookworm
      # The tests kill processes, and something has to reap their children.
      options: --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run
