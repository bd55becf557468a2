"""A fixed sequence of calls on a model, and digests of every bit that results.

Only the documented API is used, so this module also runs on the earlier releases.
"""

import hashlib

import numpy as np

SAVED_HEADER_BYTES = 8  # the fingerprint and the checksum


def generate_uniform(seed, shape):
    """Values in [0, 1) from integer arithmetic alone, so that they are the same everywhere."""
    digest = hashlib.shake_128(str(seed).encode()).digest(2 * int(np.prod(shape)))
    return np.frombuffer(digest, "<u2").reshape(shape) / 65536


def generate_log(model, document, row_count=900):
    """Steps, a rest, an outlier and missing values, in the ranges of the model file `document`."""
    signals = [*document["inputs"], *(output["signal"] for output in document["outputs"])]
    levels = np.repeat(generate_uniform(0, (row_count // 3, len(signals))), 3, axis=0)
    levels[300:750] = levels[300]
    log = {
        signal["name"]: signal["low"] + column * (signal["high"] - signal["low"])
        for signal, column in zip(signals, levels.T, strict=True)
    }
    if pca := document["outputs"][0].get("pca"):  # most rows stay within the control limits
        for i, signal in enumerate(document["inputs"]):
            z = 3 * pca["loadings"][0][i] * (levels[:800, 0] - 0.5) + (levels[:800, i] - 0.5) / 16
            scaled = pca["moments"]["mean"][i] + pca["spread"][i] * z
            log[signal["name"]][:800] = scaled * signal["scale"] + signal["offset"]
    names = list(log)
    output_names = names[len(document["inputs"]) :]
    factor = document.get("decimation", {"factor": 1})["factor"]
    predictions = np.repeat(model.simulate(log), factor, axis=0).reshape(row_count, -1)
    noise = 1 + generate_uniform(1, row_count) / 512
    for name, column in zip(output_names, predictions.T, strict=True):
        if document["inputs"]:
            log[name] = column * noise
    log[names[0]][[100, 140, 850]] = np.nan, 1e30, 3 * signals[0]["high"]
    log[names[-1]][[120, 180, 200, 820]] = np.nan, 1e30, signals[-1]["high"], np.inf
    return log, names[: len(document["inputs"])], output_names


def hash_arrays(*arrays):
    data = b"".join(np.asarray(array, np.float64).tobytes() for array in arrays)
    return hashlib.sha256(data).hexdigest()[:16]


def record_calls(model, document):
    """Return the digests by name, and the bytes that `save` gives after the last sample."""
    log, input_names, output_names = generate_log(model, document)
    online, learns = model.start(), document["outputs"][0]["adaptation"] is not None
    u = np.array([log[name] for name in input_names]).T.reshape(len(log[output_names[0]]), -1)
    y = np.array([log[name] for name in output_names]).T.squeeze()
    predictions, statuses, states = [], [], []
    for k in range(len(y)):
        predictions.append(online.predict(u[k]))
        if k % 250 in (60, 61):
            predictions.append(online.simulate(u[k]))
        elif k % 250 == 80 or not learns:
            predictions.append(online.observe(u[k], y[k]))
        else:
            predictions.append(online.update(u[k], y[k]))
        if k == 230:
            online.clear_history()
        statuses.append(int(online.status))
        states.append(online.state)
    digests = {
        "predictions": hash_arrays(*predictions),
        "statuses": hash_arrays(statuses),
        "states": hash_arrays(*states),
        "coefficients": hash_arrays(online.coefficients),
        "simulate": hash_arrays(model.simulate(log)),
        "one_step": hash_arrays(model.one_step(log)),
        "n_step": hash_arrays(model.n_step(log, 4)),
    }
    if learns:
        digests["run"] = hash_arrays(*model.start().run(log)[:3])
    return digests, online.save()
