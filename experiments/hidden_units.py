"""The paper's task with 0, 8, 12 and 15 hidden units, scored by the rubric."""

import common
import pandas as pd
import rubric

import jaxnet
from jaxnet import study

if __name__ == "__main__":
    table = pd.concat(
        rubric.score(trainer, jaxnet.Network((8, units, 1) if units else (8, 1)), hidden=units)
        for trainer in study.TRAINERS
        for units in (0, 8, 12, 15)
    )
    common.write("hidden_units", table, rubric.plot(table, "hidden"), seeds=rubric.SEEDS)
