"""The lecture's notebook runs, and shows what its text says."""

import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from jaxnet import structure

NOTEBOOK = Path(__file__).parents[1] / "docs" / "lecture.ipynb"


def test_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, figures = {}, 0
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            exec("".join(cell["source"]), names)
            figures += len(pyplot.get_fignums())
            pyplot.close("all")
    assert figures == 9
    assert names["best"].mse[0] <= 1e-3
    assert names["encoder"].mse[0] < 0.01
    held_out = np.nanmedian(names["runs"].history["validation_loss"], axis=0)
    assert held_out[-1] > 1.3 * held_out.min()
    smallest = names["pruned"][names["pruned"].loss.argmin()]
    assert np.flatnonzero(structure.dropped_inputs(smallest)).tolist() == [4, 5]
