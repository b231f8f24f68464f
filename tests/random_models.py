"""Random models of every kind, each with rows to try and what jaxnet itself makes of them."""

import functools
from typing import NamedTuple

import numpy as np

import jaxnet
from jaxnet.core.network import Layer, Network
from jaxnet.core.transfers import TRANSFERS
from jaxnet.models.columns import Column, from_code
from jaxnet.models.encoding import Encoding, Feature
from jaxnet.models.memory import Memory
from jaxnet.models.model import Decoding, Members, Model
from jaxnet.models.series import free_run

# Text that would be code, markup, a formula or a wildcard in one format or another.
AWKWARD = (
    "*/ int broken; /* ??/",
    '=HYPERLINK("a")&1',
    "two\nlines'); error('ran'); %\\",
    '""" + str(1 / 0) + """',
    "<r><t>µ|$x_1$ **b**</t></r>",
    "a*",
    "ab",
    "007",
)
ROWS = 9


class Case(NamedTuple):
    model: Model
    codes: np.ndarray  # (rows, columns), with categories as indices and dates as days
    measured: np.ndarray | None  # for a series
    results: dict  # y, and probabilities or expected; a class is its index

    @property
    def cells(self):
        """The rows as a user would write them."""
        return as_cells(self.model, self.codes)

    def check(self, name, values):
        scale = np.abs(self.model.decoding.scale).max()
        values = np.asarray(values, float).reshape(self.results[name].shape)
        np.testing.assert_allclose(values, self.results[name], rtol=0, atol=1e-9 * scale)


def as_cells(model, codes):
    described = model.encoding.columns
    rows = [[from_code(*pair) for pair in zip(described, row, strict=True)] for row in codes]
    return np.array(rows, dtype=object)


def numbers(rng, count, fill=True):
    columns = tuple(Column(f"x{n}", low=-50.0, high=250.0, typical=90.0) for n in range(count))
    features = (
        Feature(n, fill=80.0 if fill else np.nan, centre=rng.normal(100), scale=rng.uniform(50, 90))
        for n in range(count)
    )
    return Encoding(columns, tuple(features))


def mixed(rng):
    """Every kind of column and feature, with the features out of order."""
    columns = (
        Column(AWKWARD[0], low=0.0, high=900.0, typical=40.0, gaps=3),
        Column("run", "unused", note="an identifier"),
        Column(AWKWARD[1], "category", tuple(sorted(AWKWARD)), 0.0, 7.0, 2.0, gaps=1),
        Column(AWKWARD[2], "date", low=19000.0, high=19700.0, typical=19300.0),
        Column(AWKWARD[4], low=-3.0, high=3.0),
        Column("case", "category", ("A", "a"), 0.0, 1.0),
    )
    features = [
        Feature(0, "asinh", 300.0, 25.0, 1.0, 0.4, 2.0),
        Feature(0, "known", fill=0.0, centre=0.9, scale=0.5),
        *(Feature(2, "level", float(n), fill=0.1, centre=0.1, scale=0.5) for n in range(7)),
        Feature(2, "known", fill=0.0, centre=0.8, scale=0.5),
        Feature(3, fill=19300.0, centre=19300.0, scale=200.0),
        Feature(3, "sine", -1.75, 7 / (2 * np.pi), 0.0, 0.01, 0.7),
        Feature(4, fill=0.2, centre=0.2, scale=1.5),
        Feature(5, "level", 1.0, fill=0.5, centre=0.5, scale=0.5),
    ]
    return Encoding(columns, tuple(features[n] for n in rng.permutation(len(features))))


def committee(rng, *shapes):
    """Members of (network, how many), with unequal shares."""
    shares = iter(rng.dirichlet(np.full(sum(count for _, count in shapes), 5.0)))
    return tuple(
        Members(
            net,
            tuple(
                Layer(
                    rng.normal(0, fan_in**-0.5, (count, units, fan_in)),
                    rng.normal(0, 0.4, (count, units)),
                )
                for units, fan_in in net.shapes
            ),
            np.array([next(shares) for _ in range(count)]),
        )
        for net, count in shapes
    )


def quantities(*names, low=-np.inf, high=np.inf, vector=False):
    ones = np.ones(len(names))
    scale = 30.0 * np.arange(1, len(names) + 1)
    return Decoding(names, 500 * ones, scale, low * ones, high * ones, None, vector)


def classes(labels):
    ones = np.ones(len(labels) if len(labels) > 2 else 1)
    return Decoding((AWKWARD[3],), 0 * ones, ones, 0 * ones, ones, labels, vector=True)


def dense(sizes, transfers=None):
    """A network in which every layer reads all earlier ones, as a cascade does."""
    skips = [(source, to) for to in range(len(sizes)) for source in range(to - 1)]
    return Network(sizes, transfers, skips)


def _models(rng):
    table, width = mixed(rng), len(mixed(rng).features)
    every = dense((3, *[2] * len(TRANSFERS), 2), [*TRANSFERS, "purelin"])
    shapes = [(Network((width, 4, 2)), 2), (Network((width, 3, 2, 2), skips=[(0, 3)]), 1)]
    bounded = quantities(*AWKWARD[2:4], low=np.array([490, -np.inf]), high=np.array([505, 510]))
    labels = np.array(sorted(AWKWARD[:5]), dtype=object)
    linear = committee(rng, (Network((1, 1)), 1))
    two = committee(rng, (Network((2, 3, 1), ["tansig", "logsig"]), 2))
    two[0].params[-1].bias[:] = 0
    yield (
        "plain",
        Model(
            numbers(rng, 3), committee(rng, (Network((3, 5, 1)), 1)), quantities("y", vector=True)
        ),
    )
    yield "linear", Model(Encoding((Column("x"),), (Feature(0),), False), linear, quantities("y"))
    yield "mixed", Model(table, committee(rng, *shapes), bounded)
    yield (
        "cascade",
        Model(numbers(rng, 3, fill=False), committee(rng, (every, 2)), quantities("a", "b")),
    )
    yield "two_classes", Model(numbers(rng, 2), two, classes(np.array([-1, 1])))
    many = committee(rng, (Network((width, 4, 5), ["poslin", "softmax"]), 3))
    yield "many_classes", Model(table, many, classes(labels))

    narx = committee(rng, (Network((2 * width + 4, 3, 2), skips=[(0, 2)]), 2))
    yield "narx", Model(table, narx, bounded, Memory((0, 2), (1, 3)))
    nar = committee(rng, (Network((2, 1)), 2), (Network((2, 2, 1)), 1))
    nar[0].params[0].weights[0] = [3.0, 1.0]  # this member diverges part of the way through
    yield (
        "nar",
        Model(Encoding((), ()), nar, quantities("y", vector=True), Memory((), (1, 2), limit=6.0)),
    )
    single = committee(rng, (Network((2, 3, 1)), 1))
    yield "single", Model(numbers(rng, 1), single, quantities("y"), Memory((1,), (1,), limit=9.0))
    elman = committee(rng, (Network((2 + 6, 3, 1)), 2))
    yield "elman", Model(numbers(rng, 2), elman, quantities("y"), Memory((0,), (1, 2), 1))
    delays = committee(rng, (Network((2, 3, 1)), 1))
    yield "delays", Model(numbers(rng, 1, fill=False), delays, quantities("y"), Memory((1, 2), ()))


def random_model(seed):
    """Any mixture of the features above, some with the neutral numbers that exports leave out."""
    rng = np.random.default_rng(seed)

    def any_of(*options):
        return options[rng.integers(len(options))]

    encoding = any_of(
        mixed(rng), numbers(rng, 1), numbers(rng, 2, fill=False), MODELS["linear"].encoding
    )
    outputs, width, memory = any_of(1, 3), len(encoding.features), None
    decoding = quantities(*"abc"[:outputs], low=any_of(-np.inf, 495), high=any_of(np.inf, 510))
    decoding = any_of(
        decoding, Decoding(decoding.names, *np.outer([0, 1, -np.inf, np.inf], np.ones(outputs)))
    )
    if seed % 4 == 0:
        lags = any_of(((0,), (1,)), ((1, 3), (2,)), ((0,), ()), ((0, 1), (1, 2)))
        memory = Memory(*lags, any_of(-1, 1), any_of(np.inf, 3.0))
        encoding = any_of(mixed(rng), numbers(rng, 1))
        fed_back = outputs if memory.feedback_layer < 0 else 2
        width = len(encoding.features) * len(lags[0]) + fed_back * len(lags[1])
    elif seed % 4 == 1:
        decoding = classes(np.arange(max(outputs, 2)))
        encoding = any_of(mixed(rng), numbers(rng, 1))
        width = len(encoding.features)
    shapes = []
    for _ in range(any_of(1, 1, 2)):
        sizes = [width, 2, *rng.integers(1, 4, any_of(0, 0, 3)), outputs]
        transfers = [any_of(*TRANSFERS) for _ in sizes[1:]]
        if decoding.classes is not None:
            transfers[-1] = "softmax" if outputs > 1 else "logsig"
        shapes.append((any_of(Network, dense)(sizes, transfers), any_of(1, 1, 2)))
    return Model(encoding, committee(rng, *shapes), decoding, memory)


MODELS = dict(_models(np.random.default_rng(0)))


@functools.cache
def case(name):
    """The case of a named model, or of the random one with this seed."""
    rng, model = np.random.default_rng(1), MODELS[name] if name in MODELS else random_model(name)
    codes = np.empty((ROWS, len(model.encoding.columns)))
    for place, column in enumerate(model.encoding.columns):
        low, high = (column.low, column.high) if column.high < np.inf else (-2, 2)
        codes[:, place] = rng.uniform(low, high, ROWS)
        if column.kind in ("category", "date"):
            codes[:, place] = np.round(low + (high - low) * rng.permutation(ROWS) / (ROWS - 1))
        if len(model.encoding.columns) > 1:  # a spreadsheet shows nothing for an empty row
            codes[(2 + place) % ROWS, place] = np.nan
    cells = as_cells(model, codes)
    if model.memory is None and model.decoding.classes is None:
        return Case(model, codes, None, {"y": jaxnet.predict(model, cells).reshape(ROWS, -1)})
    if model.memory is None:
        index = np.searchsorted(model.decoding.classes, jaxnet.predict(model, cells))
        results = {"y": index[:, None], "probabilities": jaxnet.probabilities(model, cells)}
        return Case(model, codes, None, results)

    measured = np.full((ROWS, len(model.decoding.names)), np.nan)
    measured[:3] = rng.uniform(495, 505, measured[:3].shape)
    measured[0, 1:], measured[5, -1] = np.nan, 501.0
    run = free_run(model, cells if codes.size else None, measured)
    return Case(model, codes, measured, {"y": run.values, "expected": run.predicted})
