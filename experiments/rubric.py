"""The rubric that the paper leaves as future work, with 95 % bootstrap intervals over the seeds."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.stats

import jaxnet
from jaxnet import graduation, study

SEEDS = 200
SPLITS = 10  # each holds out a random quarter of the patterns from a tenth of the seeds
TOLERANCE = 0.01  # a fall in the chance of graduating that is too small to count


def held_out_error(trainer, net):
    x, y = graduation.patterns()
    errors = []
    for number, seeds in enumerate(np.split(np.arange(SEEDS), SPLITS)):
        held = np.random.default_rng(number).permutation(len(x)) < len(x) // 4
        options = {"seeds": seeds, "epochs": graduation.EPOCHS, "goal": graduation.GOAL}
        ensemble = jaxnet.train(net, x[~held], y[~held], trainer, **options)
        errors += list(np.mean((jaxnet.simulate(ensemble, x[held]) - y[held]) ** 2, axis=(1, 2)))
    return np.array(errors)


def homework_hurts(ensemble):
    """For each seed, the share of steps up in homework, over the ten people, that do harm."""
    students = np.repeat(np.array(graduation.PEOPLE)[:, None], 5, axis=1)
    students[:, :, list(graduation.QUESTIONS).index("homework")] = np.linspace(0, 1, 5)
    chances = jaxnet.simulate(ensemble, students.reshape(-1, 8)).reshape(len(ensemble), -1, 5)
    return np.mean(np.diff(chances) < -TOLERANCE, axis=(1, 2))


def measures(trainer, net):
    """By name: a value or a row of values for each seed, and the statistic to take of them."""
    ensemble = study.train_as_published(trainer, SEEDS, net)
    people = jaxnet.simulate(ensemble, graduation.PEOPLE)[..., 0]
    graduating, others = np.split(people, [-graduation.NOT_GRADUATING], axis=1)
    return {
        "spread": (people, lambda chosen: chosen.std(axis=0).mean()),
        "robust_spread": (people, lambda chosen: scipy.stats.iqr(chosen, 0, scale="normal").mean()),
        "training_mse": (ensemble.mse, np.median),
        "held_out_mse": (held_out_error(trainer, net), np.median),
        "outside_0_1": ((people < 0) | (people > 1), np.mean),
        "homework_hurts": (homework_hurts(ensemble), np.mean),
        "four_rank_lowest": (others.max(axis=1) < graduating.min(axis=1), np.mean),
        "polarised": ((people < 0.1) | (people > 0.9), np.mean),
    }


def score(trainer, net, **labels):
    """A row for each measure of one set-up."""
    resamples = np.random.default_rng(0).integers(SEEDS, size=(500, SEEDS))
    rows = []
    for name, (values, statistic) in measures(trainer, net).items():
        low, high = np.quantile([statistic(values[seeds]) for seeds in resamples], [0.025, 0.975])
        figures = {"measure": name, "value": statistic(values), "low": low, "high": high}
        rows.append({"trainer": trainer, **labels, **figures})
    return pd.DataFrame(rows)


def plot(table, by):
    figure, axes = plt.subplots(2, 4, figsize=(11, 5.5), sharex=True, layout="constrained")
    settings = list(dict.fromkeys(table[by]))
    for ax, (measure, rows) in zip(axes.flat, table.groupby("measure", sort=False), strict=True):
        for place, (trainer, own) in enumerate(rows.groupby("trainer")):
            at = np.arange(len(settings)) + 0.15 * place - 0.1
            ax.vlines(at, own.low, own.high, color=f"C{place}")
            ax.plot(at, own.value, "o", label=trainer)
        ax.set(title=measure.replace("_", " "), ylim=(0, None))
        ax.set_xticks(range(len(settings)), [str(each).replace(" ", "\n") for each in settings])
    figure.supxlabel(by)
    axes[0, 0].legend(frameon=False)
    return figure
