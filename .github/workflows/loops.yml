# The tests of loop skipping that take too long for every change.
name: Loop skipping

on:
  push:
    branches: [main]
    paths: ["**/loops/**"]
  pull_request:
    paths: ["**/loops/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make test-exhaustive
