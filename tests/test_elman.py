"""Elman networks, the languages they are tried on, and the machines taken out of them."""

import re

import jax
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import jaxnet
from jaxnet.dynamic import elman, languages, learn_language, unroll
from jaxnet.models.series import from_elman
from jaxnet.problems import grammars
from jaxnet.problems.machines import Machine
from jaxnet.report.machines import state_diagram

X = [np.random.default_rng(rows).uniform(-1, 1, rows) for rows in (12, 3, 7, 1, 20, 9)]
DELAYED = [np.append(np.nan, x[:-1]) for x in X]


def odd_zeros_follow_odd_ones(string):
    odd = "".join(run[0] for run in re.findall("0+|1+", string) if len(run) % 2)
    return "10" in odd


DEFINITIONS = [
    lambda s: re.fullmatch("1*", s),
    lambda s: re.fullmatch("(10)*", s),
    lambda s: not odd_zeros_follow_odd_ones(s),
    lambda s: "000" not in s,
    lambda s: s.count("0") % 2 == s.count("1") % 2 == 0,
    lambda s: (s.count("0") - s.count("1")) % 3 == 0,
    lambda s: re.fullmatch("0*1*0*1*", s),
]


@pytest.fixture(scope="module")
def delay():
    return elman(X, DELAYED, 3, seeds=2, epochs=40)


def test_lm_learns_a_delay_and_unroll_is_the_plain_recurrence(delay):
    assert delay.mse.max() < 1e-3
    (first, bias), (last, offset) = jax.tree.map(lambda leaf: leaf[1], delay.params)
    for x, outputs in zip(X, unroll(delay, X), strict=True):
        hidden = np.zeros(3)
        for value, output in zip(x, outputs[1], strict=True):
            hidden = np.tanh(first @ np.append(value, hidden) + bias)
            np.testing.assert_allclose(output, last @ hidden + offset, atol=1e-12)


def test_an_optax_optimiser_trains_through_time():
    assert elman(X, DELAYED, 3, optax.adam(0.03), epochs=400).mse[0] < 0.01
    assert elman(X, DELAYED, 3, jaxnet.lm(accelerated=True), epochs=30).mse[0] < 1e-4


def test_an_elman_ensemble_becomes_a_model_that_saves(delay, tmp_path):
    jaxnet.save(from_elman(delay, ["u"]), tmp_path / "elman.npz")
    run = jaxnet.forecast(jaxnet.load(tmp_path / "elman.npz"), {"u": X[4]})
    np.testing.assert_allclose(run, unroll(delay, X)[4].mean(axis=0))


@pytest.mark.parametrize(("number", "states"), list(enumerate([2, 3, 5, 4, 4, 3, 5], 1)))
def test_tomita_machines_follow_their_definitions(number, states):
    machine = grammars.tomita(number)
    assert machine.states == states
    for string in grammars.all_strings("01", 9):
        assert machine.accepts(string) == bool(DEFINITIONS[number - 1](string))


def test_the_reber_machine_equals_its_regular_expression():
    machine, tail = grammars.reber(), "T*V(PXT*V)*(V|PS)"
    assert machine.states == 9
    strings = grammars.trial_strings(machine, 50, 40) + grammars.walks(machine, 50, 20)
    verdicts = [bool(re.fullmatch(f"B(TS*X(S|X{tail})|P{tail})E", s)) for s in strings]
    assert verdicts == list(map(machine.accepts, strings))
    assert all(verdicts[:50] + verdicts[150:]) and not any(verdicts[100:150])


@pytest.mark.parametrize("seed", range(5))
def test_minimising_keeps_the_language_and_merges_copies(seed):
    rng = np.random.default_rng(seed)
    moves, accepting = rng.integers(6, size=(6, 2)), tuple(rng.random(6) < 0.5)
    copies = np.tile(moves, (2, 1)) + 6 * rng.integers(2, size=(12, 2))
    machine, doubled = Machine("ab", moves, accepting), Machine("ab", copies, 2 * accepting)
    assert doubled.minimised() == (minimal := machine.minimised())
    assert all(minimal.accepts(s) == machine.accepts(s) for s in grammars.all_strings("ab", 7))


def test_a_language_learnt_from_short_strings_holds_on_long_ones():
    true, strings = grammars.tomita(4), grammars.all_strings("01", 6)
    learnt = learn_language(strings, map(true.accepts, strings), hidden=4, seeds=4, epochs=60)
    assert learnt.machine == true
    long = grammars.trial_strings(true, 30, 60)
    assert learnt.accepts(long)[learnt.best].tolist() == list(map(true.accepts, long))


def test_a_language_is_learnt_from_good_strings_alone():
    true = grammars.tomita(2)
    assert (
        learn_language(grammars.walks(true, 40, 10), hidden=2, seeds=2, epochs=30).machine == true
    )


def test_a_coarser_grid_is_used_when_a_fine_one_has_too_many_cells(monkeypatch):
    net = jaxnet.Network((6, 3, 1), ("tansig", "logsig"))
    monkeypatch.setattr(languages, "_MOST_CELLS", 5)
    assert languages.extract(net, jaxnet.init(net, 0), "01", 0.5).states <= 6


def test_the_diagram_labels_every_live_move():
    ax = state_diagram(grammars.reber(), ax=Figure().add_subplot())
    assert sorted(t.get_text() for t in ax.texts if t.get_text().isalpha()) == sorted(
        "BTPSXTVXSPVE"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: elman(X[0], X[0]), "list of sequences"),
        (lambda: elman(X, X[::-1]), "as many steps"),
        (lambda: elman(X, X, output="logsig"), "between 0 and 1"),
        (lambda: learn_language(["0", "0"], [True, False]), "both"),
        (lambda: grammars.reber().accepts("BQ"), "'Q' is not in the alphabet"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
