"""Training an imported or saved model further."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnet
from jaxnet.core.network import flatten
from jaxnet.models.retrain import retrain
from tests.matlab_files import NETS, as_object, fields_of, save_mat, sim
from tests.random_models import MODELS, case


def test_an_import_goes_on_from_its_weights_to_new_targets(tmp_path):
    net = NETS["fitnet"]
    model = jaxnet.load(save_mat(tmp_path / "net.mat", net=as_object(fields_of(net))))
    x = np.random.default_rng(0).normal(0, 2, (80, 3))
    y = 1.2 * sim(net, x) + 0.5  # the same network can give this exactly
    x[0, 0] = y[1, 1] = np.nan

    same = retrain(model, x, y, trainer="lm", epochs=0)
    np.testing.assert_array_equal(jaxnet.predict(same, x), jaxnet.predict(model, x))
    better = retrain(model, x, y, trainer="lm")
    np.testing.assert_allclose(jaxnet.predict(better, x)[2:], y[2:], atol=1e-4)
    assert [score["rows"] for score in better.scores] == [79, 78]
    assert jaxnet.out_of_range(better, [x[5], [99, 0, 0]]).tolist() == [False, True]
    jaxnet.save(better, tmp_path / "model.npz")
    assert "Trained further on 79 rows" in repr(jaxnet.load(tmp_path / "model.npz"))


def test_a_committee_of_classifiers_learns_from_labels():
    model, x = MODELS["two_classes"], np.random.default_rng(0).uniform(-50, 250, (120, 2))
    labels = np.where(x[:, 0] > x[:, 1], 1, -1)
    better = retrain(model, x[:80], labels[:80])
    assert np.mean(jaxnet.predict(better, x[80:]) == labels[80:]) >= 0.95
    np.testing.assert_array_equal(better.committee[0].shares, model.committee[0].shares)
    with pytest.raises(ValueError, match="'2'"):
        retrain(model, x, labels + 1 + (labels < 0))


def test_a_bound_that_the_new_targets_break_is_dropped():
    model = MODELS["linear"]
    model = jaxnet.Model(model.encoding, model.committee, model.decoding._replace(low=np.zeros(1)))
    x = np.linspace(-1, 1, 20)
    better = retrain(model, x, 3 * x, trainer="lm", validation=(x[::2], 3 * x[::2]))
    np.testing.assert_allclose(jaxnet.predict(better, x)[:, 0], 3 * x, atol=1e-6)


def test_mistakes_are_named():
    model, x = MODELS["plain"], pd.DataFrame(case("plain").codes, columns=["x0", "x1", "x2"])
    for arguments, message in (
        ((model, x, np.ones(3)), "9 rows but y has 3"),
        ((model, x, np.ones((9, 2))), "y has 2 columns"),
        ((model, x, np.full(9, np.nan)), "no row has both"),
        ((model, x, x["x0"][::-1]), "different orders"),
        ((MODELS["cascade"], x, np.ones((9, 2))), "threshold units"),
        ((MODELS["elman"], x, np.ones(9)), "series model"),
    ):
        with pytest.raises(ValueError, match=message):
            retrain(*arguments)


@pytest.mark.parametrize("trainer", ["lm", "gdx"])
def test_pruned_weights_stay_pruned_and_the_others_reach_least_squares(trainer):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3)) + rng.normal(size=(40, 1))
    y = x @ [1, 2, 3] + 4
    model = jaxnet.as_model(jaxnet.structure.from_weights([([0.5, 0, 0.5], 1)]))
    (layer,) = retrain(model, x, y, trainer=trainer, epochs=2000).committee[0].params
    first, third, bias = np.linalg.lstsq(np.column_stack([x[:, ::2], np.ones(40)]), y)[0]
    np.testing.assert_allclose(
        [*layer.weights.flat, *layer.bias.flat], [first, 0, third, bias], 1e-4
    )


def test_files_are_still_read_as_the_first_table_was():
    table = {"missing": ["-999"], "dates": "dmy", "sha256": "0" * 64}
    model, x = dataclasses.replace(MODELS["linear"], about={"table": table}), np.linspace(-1, 1, 20)
    better = retrain(model, x, 3 * x, trainer="lm", validation=(x[::2], 3 * x[::2]))
    assert better.about["table"] == table | {"sha256": None}


def test_a_stored_pruned_model_keeps_its_shape_under_the_default_trainer():
    model = jaxnet.load(Path(__file__).parent / "stored" / "models" / "pruned.npz")
    x = np.random.default_rng(0).uniform(-1, 1, (40, len(model.encoding.columns)))
    y = 2 * jaxnet.predict(model, x)
    better = retrain(model, x, y)
    before, after = (flatten(each.committee[0].params) == 0 for each in (model, better))
    assert before.any() and np.array_equal(before, after)
    assert np.std(jaxnet.predict(better, x) - y) < 0.05 * np.std(y)
