name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # ThreadSanitizer turns address randomization down, which Docker's default profile forbids.
      options: --security-opt seccomp=unconfined
    timeout-minutes: 60
    env:
      # The corpus of real files lies outside the repository; its tests skip without it.
      TFKEEP_REQUIRE_CORPUS: ""
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: sanitizer-reports
          path: build/*/reports
          if-no-files-found: ignore
