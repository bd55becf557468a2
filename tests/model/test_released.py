"""Models and saved states of the released format versions. Never edit a file in `released`.

Each line of `released/versionN.jsonl` was written by `support.recordings.record_calls` under the
release of that version: 1 at 2c0bd88, 2 at 5740407, 3 at 4ece084 and 4 at 8d16713. Those of
version 5 pin the fingerprints that `Plan` computes.
"""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

import sysid2c
from support.recordings import SAVED_HEADER_BYTES, record_calls

DIRECTORY = Path(__file__).parent


def list_recordings(*versions):
    return [
        pytest.param(recording, id=f"{version} {recording['name']}")
        for version in versions
        for line in (DIRECTORY / f"released/version{version}.jsonl").read_text().splitlines()
        for recording in [json.loads(line)]
    ]


def decode_saved(recording):
    return base64.b64decode(recording["saved"])


def load_recorded_model(recording, directory):
    """Return the model and its document. One that is not embedded is a file in `saved`."""
    path = DIRECTORY / "saved" / recording["name"]
    if "document" in recording:
        path = directory / "recorded.json"
        path.write_text(json.dumps(recording["document"]))
    return sysid2c.load(path), json.loads(path.read_text())["model"]


@pytest.mark.parametrize("recording", list_recordings(3, 4))
def test_outputs_statuses_and_states_keep_their_recorded_bits(recording, tmp_path):
    digests, saved = record_calls(*load_recorded_model(recording, tmp_path))

    assert digests == recording["digests"]
    assert saved[SAVED_HEADER_BYTES:] == decode_saved(recording)[SAVED_HEADER_BYTES:]


@pytest.mark.parametrize("recording", list_recordings(1, 2, 3, 4, 5))
def test_a_state_that_a_release_saved_loads_whole(recording, tmp_path):
    """The model is first saved in today's format, as `emit` does."""
    model, document = load_recorded_model(recording, tmp_path)
    model.save(tmp_path / "migrated.json")
    online, saved = sysid2c.load(tmp_path / "migrated.json").start(), decode_saved(recording)

    online.load(saved)

    expected = np.frombuffer(saved, online.state.dtype, offset=SAVED_HEADER_BYTES).tolist()
    if len(expected) < len(online.state):  # version 1 with guards
        # It stored: coefficients, covariance, started, wait, hold, alarm. Now the last two are
        # exchanged, with the remembered error between them.
        (output,) = document["outputs"]
        rule = output["adaptation"]["rule"]
        hold = len(output["terms"] + rule.get("diagonal", []) + rule.get("upper", [])) + 2
        expected[hold : hold + 2] = expected[hold + 1], 0, expected[hold]
    assert online.state.tolist() == expected


@pytest.mark.parametrize("recording", list_recordings(1, 2, 3, 4))
def test_a_json_formatter_does_not_change_the_earlier_fingerprints(recording, tmp_path):
    """Formatters sort the keys, and JavaScript's write 1.0 as 1."""

    def parse_float(text):
        return int(float(text)) if text.endswith(".0") and text != "-0.0" else float(text)

    path = DIRECTORY / "saved" / recording["name"]
    text = json.dumps(recording["document"]) if "document" in recording else path.read_text()
    formatted = json.dumps(json.loads(text, parse_float=parse_float), sort_keys=True)
    (tmp_path / "formatted.json").write_text(formatted)

    earlier = sysid2c.load(tmp_path / "formatted.json").spec.legacy_fingerprints.earlier

    assert int.from_bytes(decode_saved(recording)[:4], "little") in dict(earlier).values()


@pytest.mark.parametrize("recording", list_recordings(1)[:2])
def test_a_damaged_or_truncated_state_of_a_release_is_refused(recording, tmp_path):
    online, saved = load_recorded_model(recording, tmp_path)[0].start(), decode_saved(recording)

    with pytest.raises(sysid2c.ModelError, match="damaged"):
        online.load(saved[:-1] + bytes([saved[-1] ^ 1]))
    with pytest.raises(sysid2c.ModelError, match="not a saved state"):
        online.load(saved[:-1])


def test_an_edit_of_a_migrated_model_voids_its_earlier_fingerprints(tmp_path):
    (recording,) = (r.values[0] for r in list_recordings(3) if r.id == "3 rls float32")
    load_recorded_model(recording, tmp_path)[0].save(path := tmp_path / "migrated.json")
    document = json.loads(path.read_text())
    document["model"]["outputs"][0]["terms"][1]["factors"][0]["lag"] += 1
    path.write_text(json.dumps(document))

    with pytest.raises(sysid2c.ModelError, match="not a saved state"):
        sysid2c.load(path).start().load(decode_saved(recording))
