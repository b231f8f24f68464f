"""The experiment of "Will I Graduate?": train its two ensembles, and tabulate them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core.network import Network
from jaxnet.engine.ensemble import Ensemble, simulate
from jaxnet.engine.train import train
from jaxnet.problems import graduation
from jaxnet.trainers.base import Stop

TRAINERS = ("gdx", "lm")


def train_as_published(
    trainer: Any, seeds: int | Iterable[int] = 100, net: Network | None = None, **options: Any
) -> Ensemble:
    """Train on the 256 patterns with the paper's goal and epochs, and by default its network."""
    settings: dict[str, Any] = {"epochs": graduation.EPOCHS, "goal": graduation.GOAL, **options}
    net = net or Network(graduation.SIZES)
    return train(net, *graduation.patterns(), trainer, seeds=seeds, **settings)


def train_both(seeds: int | Iterable[int] = 100) -> dict[str, Ensemble]:
    """The paper's two ensembles, by the name of their trainer."""
    return {name: train_as_published(name, seeds) for name in TRAINERS}


def mean_and_spread(ensemble: Ensemble, answers: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Over the seeds, for each row of answers. As in the paper, the variance divides by N."""
    outputs = simulate(ensemble, answers)[..., 0]
    return outputs.mean(axis=0), outputs.std(axis=0)


def appendix_a(ensembles: Mapping[str, Ensemble]) -> list[dict[str, float]]:
    """A row a person: the answers, our mean and spread for each trainer, and the paper's."""
    ours = {}
    for name, ensemble in ensembles.items():
        ours[f"{name}_mean"], ours[f"{name}_std"] = mean_and_spread(ensemble, graduation.PEOPLE)
    return [
        {"person": row + 1}
        | dict(zip(graduation.QUESTIONS, person.answers, strict=True))
        | {column: float(values[row]) for column, values in ours.items()}
        | {f"paper_{column}": getattr(person, column) for column in ours}
        for row, person in enumerate(graduation.APPENDIX_A)
    ]


def runs(ensembles: Mapping[str, Ensemble]) -> list[dict[str, Any]]:
    """A row for each trained network."""
    return [
        {"trainer": name, "seed": seed, "epochs": epochs, "mse": float(mse), "stop": stop}
        for name, each in ensembles.items()
        for seed, epochs, mse, stop in zip(
            each.seeds, each.epochs, each.mse, each.stop, strict=True
        )
    ]


def agreement(name: str, ensemble: Ensemble) -> dict[str, float]:
    """How an ensemble compares with the published columns of the trainer of this name."""
    mean, spread = mean_and_spread(ensemble, graduation.PEOPLE)
    published = np.array(
        [[getattr(p, f"{name}_mean"), getattr(p, f"{name}_std")] for p in graduation.APPENDIX_A]
    )
    return {
        "distance": np.abs(mean - published[:, 0]).mean(),
        "spread": spread.mean(),
        "paper_spread": published[:, 1].mean(),
        "goal_met": np.mean(ensemble.stop == Stop.GOAL.words),
    }


def summary(name: str, ensemble: Ensemble) -> str:
    """`agreement` in words, naming any one seed that makes up most of the variance."""
    text = (
        "{goal_met:.0%} met the goal; means are {distance:.3f} from the paper's; "
        "spread {spread:.3f} (paper {paper_spread:.3f})"
    ).format_map(agreement(name, ensemble))
    outputs = simulate(ensemble, graduation.PEOPLE)[..., 0]
    squares = (outputs - outputs.mean(axis=0)) ** 2
    member, person = np.unravel_index(squares.argmax(), squares.shape)
    if len(ensemble) >= 20 and squares[member].sum() > squares.sum() / 2:
        text += (
            f"\n    seed {ensemble.seeds[member]} answers {outputs[member, person]:.1f} for person "
            f"{person + 1}; the other seeds' spread is "
            f"{np.delete(outputs, member, axis=0).std(axis=0).mean():.3f}"
        )
    return text
