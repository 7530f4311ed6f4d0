# A workflow to copy into .github/workflows/. It has not been run on GitHub.
# Set the repository variable SPECDEC_URL to git+https://HOST/PATH.git@REVISION.
# The ci profile's pair is too small to gain much, so the job checks that the output is identical and
# that speculation costs little. To gate on regressions, commit one run's bench.json as baseline.json
# and add: --baseline baseline.json --max-regression 10
name: speculation
on: [pull_request, workflow_dispatch]
jobs:
  bench:
    runs-on: ubuntu-latest
    env:
      SPECDEC_HOME: ${{ github.workspace }}/.specdec
      # The cached wheel may be restored on a runner with another processor.
      CMAKE_ARGS: -DGGML_NATIVE=OFF
      CMAKE_TOOLCHAIN_FILE: ${{ github.workspace }}/lean.cmake
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v4
        id: cache
        with:
          key: specdec-ci-${{ runner.os }}-${{ runner.arch }}-${{ vars.SPECDEC_URL }}
          path: |
            ~/.cache/pip
            ~/.cache/huggingface
            .specdec
      - run: printf 'set(%s OFF)\n' LLAVA_BUILD LLAMA_BUILD_COMMON > lean.cmake
      - run: pip install "${{ vars.SPECDEC_URL }}" && specdec pull ci
      # Saved before the gates, so that a failure does not cost the build and the models.
      - uses: actions/cache/save@v4
        if: steps.cache.outputs.cache-hit != 'true'
        with:
          key: ${{ steps.cache.outputs.cache-primary-key }}
          path: |
            ~/.cache/pip
            ~/.cache/huggingface
            .specdec
      - run: >-
          specdec bench --profile ci --offline --min-speedup 0.9
          --export bench.json --export bench.md --export bench.html
      - if: always() && hashFiles('bench.md') != ''
        run: cat bench.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: bench
          path: bench.*
