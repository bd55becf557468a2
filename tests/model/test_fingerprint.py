"""A saved state loads into a model for which it means the same, and into no other."""

import json

import pytest

import sysid2c
from support.plants import simulate_known_model

ADAPTATION = ("outputs", 0, "adaptation")
FIRST_TERM = ("outputs", 0, "terms", 0)


@pytest.fixture
def load_edited(tmp_path):
    """Return a function that edits one value in a model file, and loads a state of the original."""
    log = simulate_known_model(0)
    model = sysid2c.fit(log, terms=["u[k-1]", "u[k-2]", "y[k-1]"], adapt=sysid2c.RLS(0.99))
    model.save(path := tmp_path / "model.json")
    original = model.start()
    original.run(log)

    def load_edited(keys, value):
        document = json.loads(path.read_text())
        parent = document["model"]
        for key in keys[:-1]:
            parent = parent[key]
        assert parent[keys[-1]] != value
        parent[keys[-1]] = value
        path.write_text(json.dumps(document))
        online = sysid2c.load(path).start()
        online.load(original.save())
        return online.state.tobytes() == original.state.tobytes()

    return load_edited


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("notes",), ["Reviewed."]),
        (("selection",), None),
        (("inputs", 0, "unit"), "V"),
        (("outputs", 0, "held_out"), None),
        (("outputs", 0, "estimator"), "ridge"),
        ((*FIRST_TERM, "standard_error"), 1.0),
        ((*ADAPTATION, "rule", "forgetting"), 0.95),
        ((*ADAPTATION, "spikes", "spike_error"), 9.0),
    ],
)
def test_descriptions_and_tuning_do_not_change_the_fingerprint(load_edited, keys, value):
    assert load_edited(keys, value)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("precision",), "float64"),
        (("inputs", 0, "scale"), 8.0),
        (("inputs", 0, "offset"), 0.25),
        ((*FIRST_TERM, "coefficient"), 0.5),
        ((*FIRST_TERM, "factors", 0, "lag"), 0),
        ((*ADAPTATION, "rule"), {"rule": "lms", "step": 0.1, "epsilon": None}),
        ((*ADAPTATION, "spikes"), None),
    ],
)
def test_another_structure_scale_or_fit_changes_the_fingerprint(load_edited, keys, value):
    with pytest.raises(sysid2c.ModelError, match="not a saved state"):
        load_edited(keys, value)
