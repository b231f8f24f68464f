"""Time and peak memory of LM as the rows, the weights and the seeds grow."""

import common
import matplotlib.pyplot as plt
import pandas as pd
import speed

EPOCHS = 3


def on_table(rows, sizes):
    import jaxnet

    net, (x, y) = jaxnet.Network(sizes), speed.table(rows, sizes)
    jaxnet.train(net, x, y, epochs=1)
    return common.timed(lambda: jaxnet.train(net, x, y, seeds=2, epochs=EPOCHS))[0]


def on_seeds(seeds):
    from jaxnet import study

    study.train_as_published("lm", 1)
    return common.timed(lambda: study.train_as_published("lm", seeds))[0]


def main():
    cases = [
        *(("rows, 8-20-1", n, on_table, n, (8, 20, 1)) for n in (10**4, 10**5, 10**6)),
        *(("inputs, 200 rows, 10 hidden", n, on_table, 200, (n, 10, 1)) for n in (200, 2000)),
        *(("seeds, the paper's task", n, on_seeds, n) for n in (100, 1000, 10_000)),
    ]
    results = pd.DataFrame(
        [(what, count, *common.in_own_process(*call)) for what, count, *call in cases],
        columns=["growing", "count", "seconds", "peak_mb"],
    )
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for what, group in results.groupby("growing"):
        axes[0].loglog(group["count"], group.seconds, "o-", label=what)
        axes[1].semilogx(group["count"], group.peak_mb, "o-")
    axes[0].set(xlabel="count", ylabel="seconds, warm")
    axes[1].set(xlabel="count", ylabel="peak memory (MB)", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    common.write("scale", results, figure, table_epochs=EPOCHS, table_seeds=2)


if __name__ == "__main__":
    main()
