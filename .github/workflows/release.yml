# Builds the wheel and the archive for each system, tries them, and for a tag drafts a release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: scripts/package
      - name: Run the main job from both packages, without the build's libraries
        run: |
          rm -rf build-conda-env build-package
          python -m pip install dist/qcast-*.whl
          tar -xf dist/*.tar.gz -C "$RUNNER_TEMP"
          example=testdata/fashion_mnist
          for program in quantize "$RUNNER_TEMP"/qcast-*/bin/quantize; do
            "$program" $example/model.tflite --data $example/calibration.npz --std 255 \
              --min-sqnr 30 -o "$RUNNER_TEMP/out.tflite"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
