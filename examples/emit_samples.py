"""Emits the C in generated/ again, each sample from its model file."""

from pathlib import Path

import sysid2c

OUTPUT_DIRECTORY = Path(__file__).with_name("generated")

if __name__ == "__main__":
    for model_file in sorted(OUTPUT_DIRECTORY.glob("*.json")):
        print(sysid2c.emit_c(model_file, OUTPUT_DIRECTORY, model_file.stem))
