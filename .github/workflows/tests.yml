name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  engine-and-scene:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  slicer:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install what Slicer needs to start
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 \
            qt5dxcb-plugin libsm6
      - name: Download the official release
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location "https://download.slicer.org/download?os=linux&stability=release&version=5.12.3" |
            tar -xz --strip-components=1 -C "$RUNNER_TEMP/slicer"
      - run: make slicer-test SLICER="$RUNNER_TEMP/slicer/Slicer"
