"""Models saved in format 1, from generated data, with the answers that they gave then.

Every release must open these files. Never write them again; a new format adds its own.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxnet

STORED = Path(__file__).parent / "stored" / "models"
RECORDED = json.loads((STORED / "answers.json").read_text("utf-8"))


def answers(model, x):
    if model.memory is not None:
        start = [0.1, -0.2] if model.memory.feedback_layer == -1 else None
        found = {"forecast": jaxnet.forecast(model, x, start)}
        if model.memory.variance is not None:
            found["interval"] = jaxnet.forecast_interval(model, x, start)
        return found
    found = {"predict": jaxnet.predict(model, x), "out_of_range": jaxnet.out_of_range(model, x)}
    if model.decoding.classes is not None:
        found["probabilities"] = jaxnet.probabilities(model, x)
    if model.uncertainty is not None:
        found["interval"] = jaxnet.interval(model, x)
    return found


def parts(path):
    with np.load(path) as file:
        arrays = {name: (a.dtype, a.shape, a.tobytes()) for name, a in file.items()}
    return json.loads(arrays.pop("jaxnet")[2], parse_constant=str), arrays


@pytest.mark.parametrize("kind", RECORDED)
def test_a_stored_model_gives_its_recorded_answers(kind):
    found = answers(jaxnet.load(STORED / f"{kind}.npz"), RECORDED[kind]["x"])
    assert found.keys() == RECORDED[kind]["answers"].keys()
    for name, recorded in RECORDED[kind]["answers"].items():
        if np.asarray(recorded).dtype.kind == "f":
            np.testing.assert_allclose(found[name], recorded, rtol=1e-9, atol=1e-12)
        else:
            assert found[name].tolist() == recorded


@pytest.mark.parametrize("kind", RECORDED)
def test_a_stored_model_loads_whole(kind, tmp_path):
    jaxnet.save(jaxnet.load(STORED / f"{kind}.npz"), tmp_path / "again.npz")
    assert parts(tmp_path / "again.npz") == parts(STORED / f"{kind}.npz")


@pytest.mark.parametrize("kind", RECORDED)
def test_every_kind_of_model_prints_exports_and_is_drawn(kind, tmp_path):
    model = jaxnet.load(STORED / f"{kind}.npz")
    jaxnet.export(model, tmp_path / "model.md")
    labels = jaxnet.report.network(model, ax=Figure().add_subplot()).get_yticklabels()
    assert model.decoding.names[0] in repr(model)
    assert model.decoding.names[0] in (tmp_path / "model.md").read_text("utf-8")
    assert len(labels) == model.committee[0].net.sizes[0]


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_a_forecasts_interval_scales_with_its_unit(unit):
    model, recorded = jaxnet.load(STORED / "narx.npz"), RECORDED["narx"]
    centre, scale = unit * model.decoding.centre, unit * model.decoding.scale
    model = dataclasses.replace(model, decoding=model.decoding._replace(centre=centre, scale=scale))
    ends = jaxnet.forecast_interval(model, recorded["x"], [0.1 * unit, -0.2 * unit])
    np.testing.assert_allclose(np.divide(ends, unit), recorded["answers"]["interval"])


@pytest.mark.parametrize("kind", ["retrained", "imported", "elman"])
def test_a_model_without_held_out_scores_has_a_report(kind):
    model = jaxnet.load(STORED / f"{kind}.npz")
    report = jaxnet.report.series_report if model.memory else jaxnet.report.model_report
    assert model.decoding.names[0] in report(model).html()
