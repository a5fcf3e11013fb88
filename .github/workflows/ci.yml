name: Test and package

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, program: klgui }
          - { os: windows-latest, program: klgui }
          - { os: macos-latest, program: klgui.app }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Run every check, the build and its smoke checks
        if: runner.os == 'Linux'
        run: .ci/run

      - uses: astral-sh/setup-uv@v8.2.0
        if: runner.os != 'Linux'

      - name: Build the program and run its smoke checks
        if: runner.os != 'Linux'
        run: |
          uv run pyinstaller --noconfirm --log-level WARN tools/packaging/klgui.spec
          uv run pytest tests/packaging/check_program.py

      - name: Run the tests
        if: ${{ !cancelled() && runner.os != 'Linux' }}
        env:
          # Tests read UTF-8 files without naming the encoding, which on Windows defaults to the ANSI code page.
          PYTHONUTF8: "1"
          # Qt's offscreen platform does not find the fonts of Windows by itself.
          QT_QPA_FONTDIR: ${{ runner.os == 'Windows' && 'C:/Windows/Fonts' || '' }}
        run: uv run pytest

      # An artifact's own zip file would lose symbolic links and permissions.
      - name: Archive the program
        run: tar -czf "klgui-$RUNNER_OS.tar.gz" -C dist ${{ matrix.program }}

      - uses: actions/upload-artifact@v7
        with:
          name: klgui-${{ runner.os }}
          path: klgui-*.tar.gz
          compression-level: 0
