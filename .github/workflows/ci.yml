name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the speed gate needs the commit named in benchmarks/base
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: .ci/run
