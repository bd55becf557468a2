import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.plants import compute_rms, simulate_known_model, simulate_rectifier
from support.structures import VARIANT_PRECISIONS, draw_fitted_model
from sysid2c.families.model_file import VERSION, encode_model


@settings(max_examples=30)
@given(st.data(), st.sampled_from(VARIANT_PRECISIONS))
def test_a_saved_model_keeps_every_bit(data, offer):
    model, log = data.draw(draw_fitted_model(*offer))
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/m.json")
        loaded = sysid2c.load(f"{folder}/m.json")
    assert repr(loaded.spec) == repr(model.spec)
    assert loaded.simulate(log).tobytes() == model.simulate(log).tobytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (f'"version": {VERSION}', '"version": 99', "version 99"),
        ("sysid2c-model", "other", "not a sysid2c model"),
        ('"lag": 2', '"lag": -2', r"factors\[0\].lag"),
        ('"signal": "u"', '"signal": "v"', "monitors 'v', which the model does not use"),
        ('"name": "u"', '"name": "v"', "names no signal"),
        ('"precision"', '"precison"', "precison"),
        ('"kind": "narx"', '"kind": "arx"', "kind is 'arx'; expected one of narx"),
        ('"kind": "narx"', '"kind": "pcr"', "outputs"),
        ('"rule": "rls"', '"rule": "pca"', r"'pca'.*adaptation\.rule"),
        ('"forgetting": 0.99', '"forgetting": 2', r"forgetting.*adaptation\.rule"),
    ],
)
def test_the_refusal_names_the_cause(old, new, cause, model, tmp_path):
    (tmp_path / "m.json").write_text(encode_model(model.spec).replace(old, new, 1))
    with pytest.raises(sysid2c.ModelError, match=cause):
        sysid2c.load(tmp_path / "m.json")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("saved/*.json")), ids=lambda p: p.stem
)
def test_files_of_released_versions_open_whole(path):
    """Each was fitted on one of two plants. Add one for a new version; never edit one."""
    model, log = (
        sysid2c.load(path),
        simulate_rectifier(7)[0] if "filter" in path.stem else simulate_known_model(7),
    )
    saved = [t for o in json.loads(path.read_text())["model"]["outputs"] for t in o["terms"]]
    assert model.coefficients.tolist() == [term["coefficient"] for term in saved]
    predictions = model.start().run(log | {"w": np.roll(log["y"], 1)}).predictions
    errors = (predictions.reshape(len(predictions), -1)[:, 0] - log["y"])[max(model.history, 5) :]
    # The other kinds cannot hold the known answer's product exactly, and the filter's log is noisy.
    exact = model.spec.kind == "narx" and not model.spec.output.filter
    assert abs(errors).max() < 0.01 if exact else compute_rms(errors) < 0.04
