"""The task and the published results of "Will I Graduate?" (L. E. Celis, 2006).

Plain data, so that the command line can show the questions without loading anything.
"""

import itertools
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

QUESTIONS = {
    "senior": "Are you a senior?",
    "applied": "Did you turn in an application for graduation?",
    "attends": "Do you go to class?",
    "homework": "Do you do your homework?",
    "drinks": "Do you drink?",
    "games": "Do you play video games?",
    "credits": "How many of this semester's credits do you need to graduate?",
    "classes": "How many of this semester's classes do you need to graduate?",
}

SIZES = (8, 12, 1)
EPOCHS = 500
GOAL = 0.01  # on the mean squared error


class Person(NamedTuple):
    """A row of Appendix A: the answers, and the mean and spread of 100 networks a trainer."""

    answers: tuple[float, ...]
    gdx_mean: float
    gdx_std: float
    lm_mean: float
    lm_std: float


APPENDIX_A = (
    Person((1, 1, 1, 1, 0.25, 0.5, 0.2, 0.4), 0.97660, 0.09354, 1.19261, 0.37964),
    Person((1, 1, 0.7, 0.9, 1, 0, 0.1, 0.1), 0.89322, 0.11002, 0.99731, 0.18461),
    Person((1, 1, 0.5, 0.9, 0.5, 0, 0.2, 0.8), 0.72577, 0.10109, 0.86449, 0.16018),
    Person((1, 1, 0.95, 0.9, 0.7, 0.8, 0.4, 0.5), 0.55853, 0.08120, 0.57916, 0.18511),
    Person((1, 1, 0.8, 0.8, 0.7, 0.3, 0, 1), 0.55818, 0.07194, 0.63446, 0.14480),
    Person((1, 1, 1, 0.9, 1, 1, 0.5, 1), 0.22879, 0.12640, 0.10163, 0.14319),
    Person((1, 1, 0.5, 0.4, 1, 0.1, 1, 1), 0.09064, 0.13316, 0.03885, 0.12523),
    Person((0, 0, 1, 1, 0.25, 0, 1, 1), 0.02420, 0.06150, -0.02620, 0.07427),
    Person((0, 0, 1, 0, 0.5, 0, 0, 0), -0.02271, 0.06621, 0.01622, 0.09965),
    Person((0, 0, 0, 0, 1, 0, 0, 0), -0.04295, 0.08666, -0.00248, 0.06134),
)
PEOPLE = tuple(person.answers for person in APPENDIX_A)
NOT_GRADUATING = 4  # the last four people were not planning to graduate that semester


def graduates(answers: tuple[float, ...]) -> bool:
    """The paper's common-sense rule, for answers of 0 or 1."""
    senior, applied, attends, homework, drinks, games, credits, classes = answers
    bad_habits = (1 - attends) + (1 - homework) + drinks + games
    return bool(senior and applied and (not (credits or classes) or bad_habits < 2))


def patterns() -> "tuple[np.ndarray, np.ndarray]":
    """The training set: all 256 yes-or-no answers, (256, 8), and the rule's verdicts, (256, 1)."""
    import numpy as np

    answers = list(itertools.product((0.0, 1.0), repeat=len(QUESTIONS)))
    return np.array(answers), np.array([[graduates(row)] for row in answers], dtype=float)
