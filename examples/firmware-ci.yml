# Copy this to .github/workflows/model.yml in your firmware's repository, and set the two variables.
name: Model

on: [push, pull_request]

permissions:
  contents: read

env:
  # Where sysid2c is: a git URL with the commit that emitted your C, or a path, such as
  # ./tools/sysid2c[chips]. Another commit may write other C, which is then reported as stale.
  SYSID2C: sysid2c[chips] @ git+https://example.com/YOUR-COPY/sysid2c.git@COMMIT
  # What sysid2c build or emit wrote
  MODEL: firmware/motor/motor.json

jobs:
  equivalence:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - name: Install sysid2c
        run: python -m pip install "$SYSID2C"
      # Add the options that the C was emitted with, such as --optimize size or --selftest.
      - name: The committed C is up to date
        run: sysid2c emit "$MODEL" --to "$(dirname "$MODEL")" --name "$(basename "$MODEL" .json)" --check
      # Name your own chip, and add your build's flags with --cflags.
      - name: The C has the bits of the reference
        run: sysid2c verify "$MODEL" --target host --target cortex-m4
