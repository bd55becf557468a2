"""A corrupted or malicious model file loads safely or raises ModelError, and injects no C."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.compilers import run_command
from support.plants import simulate_known_model

SAVED_MODELS = sorted(Path(__file__).parent.glob("saved/version[23]*.json"))
EDGE_NUMBERS = [0, -1, 1, 2, 3, 0.5, 4096, 10**9, 10**30, 1e38, 1e300, -1e300, 1e-320]
REPLACEMENT_VALUES = [
    *EDGE_NUMBERS,
    None,
    True,
    "",
    "u",
    "y",
    "z",
    "sqrt",
    "q15",
    "pca",
    [],
    [0],
    {},
]
INJECTION_PAYLOADS = [
    "*/ INJECTED /*",
    "*\\\n/ INJECTED /*",
    "*??/\n/ INJECTED /*",
    "a\n#define INJECTED",
    '"; INJECTED; "',
    "{{ INJECTED }}",
    "a\r\nINJECTED\u2028",
]


def walk_json(value, keys=()):
    """Yield each nested value with its key path. Only a list's first three items are visited."""
    yield keys, value
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield from walk_json(value[key], (*keys, key))


@pytest.mark.parametrize("path", SAVED_MODELS, ids=lambda path: path.stem)
@settings(max_examples=40)
@given(data=st.data())
def test_a_corrupted_file_runs_or_raises_model_error(path, data):
    document = parent = json.loads(path.read_text())
    *parent_keys, last_key = data.draw(
        st.sampled_from([key_path for key_path, _ in walk_json(document)][1:])
    )
    for key in parent_keys:
        parent = parent[key]
    parent[last_key] = data.draw(st.sampled_from(REPLACEMENT_VALUES))
    with tempfile.TemporaryDirectory() as directory, suppress(sysid2c.ModelError):
        Path(directory, "m.json").write_text(json.dumps(document))
        model = sysid2c.load(f"{directory}/m.json")
        assert np.isfinite(model.start().simulate([0.5] * len(model.inputs))).all()
        assert str(model)
        assert sysid2c.emit_c(model, directory, "plant").exists()


@given(st.binary(max_size=200) | st.text('{}[]":,0-9aeflmnorstuv', max_size=60).map(str.encode))
def test_arbitrary_bytes_raise_an_error_that_names_the_file(content):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "m.json").write_bytes(content)
        with pytest.raises(sysid2c.ModelError, match=r"m\.json"):
            sysid2c.load(f"{directory}/m.json")


@pytest.mark.parametrize("path", SAVED_MODELS, ids=lambda path: path.stem)
def test_text_in_a_model_file_cannot_inject_c_code(path, tmp_path):
    """Append the payloads to every name, unit and note. None may survive preprocessing."""
    text, payload = path.read_text(), " ".join(INJECTION_PAYLOADS)
    free_text_keys = ("name", "unit", "estimator", "noise", "notes")
    for key_path, value in walk_json(json.loads(text)):
        if isinstance(value, str) and set(key_path[-2:]) & set(free_text_keys):
            text = text.replace(json.dumps(value), json.dumps(value + payload))
    text = text.replace('"unit": null', f'"unit": {json.dumps(payload)}')
    (tmp_path / "m.json").write_text(text)
    source = sysid2c.emit_c(tmp_path / "m.json", tmp_path, "plant", selftest=True, tracer=True)
    assert "INJECTED" in source.with_suffix(".h").read_text()
    for file in tmp_path.glob("plant*.[ch]"):
        code = run_command("gcc", "-std=c99", "-E", "-dD", "-P", "-x", "c", file)
        assert not re.search(r"\bINJECTED\b", code)


def test_a_model_loaded_in_another_process_simulates_bit_identically(model, tmp_path):
    log = simulate_known_model(1)
    model.save(tmp_path / "m.json")
    np.savez(tmp_path / "log.npz", **log)
    script = "import sysid2c; print(sysid2c.load('m.json').simulate('log.npz').tobytes().hex())"
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert bytes.fromhex(stdout) == model.simulate(log).tobytes()
