"""The paper's 200 networks: jaxnet, warm and as a whole process, beside a one-thread NumPy loop."""

import subprocess
import sys
import tempfile

import common
import pandas as pd
import plain
import threadpoolctl

import jaxnet
from jaxnet import graduation, study

SEEDS = 100


def numpy_loop(trainer):
    net, (x, y) = jaxnet.Network(graduation.SIZES), graduation.patterns()
    with threadpoolctl.threadpool_limits(1):
        for seed in range(SEEDS):
            start = plain.vector(jaxnet.init(net, seed, [[0, 1]] * 8))
            getattr(plain, trainer)(net.sizes, start, x, y, graduation.EPOCHS, graduation.GOAL)


def whole_process():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxnet", "graduate", "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main():
    study.train_both(1)
    whole_process()
    seconds = {
        name: (
            common.timed(lambda name=name: study.train_as_published(name, SEEDS), repeats=5)[0],
            common.timed(lambda name=name: numpy_loop(name))[0],
        )
        for name in study.TRAINERS
    }
    seconds["both"] = tuple(map(sum, zip(*seconds.values(), strict=True)))
    seconds["jaxnet graduate"] = common.timed(whole_process, repeats=3)[0], seconds["both"][1]
    results = pd.DataFrame(
        {"job": job, "jaxnet_s": ours, "numpy_s": theirs, "faster_by": theirs / ours}
        for job, (ours, theirs) in seconds.items()
    )
    common.write("speed_study", results, seeds=SEEDS)


if __name__ == "__main__":
    main()
