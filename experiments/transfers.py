"""Transfer functions against trainers on the paper's task, scored by the rubric."""

import common
import pandas as pd
import rubric

import jaxnet
from jaxnet import graduation

PAIRS = ["tansig purelin", "logsig purelin", "poslin purelin", "tansig logsig"]  # hidden, output

if __name__ == "__main__":
    table = pd.concat(
        rubric.score(trainer, jaxnet.Network(graduation.SIZES, pair.split()), transfers=pair)
        for trainer in ("gdx", "lm", "scg")
        for pair in PAIRS
    )
    common.write("transfers", table, rubric.plot(table, "transfers"), seeds=rubric.SEEDS)
