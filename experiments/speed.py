"""jaxnet beside other trainers: float64, the same data and starting weights, all cores.

Needs the `peers` extra; a peer that is not installed is left out. Run it on a quiet machine.
"""

import importlib.metadata
import itertools
import statistics

import common
import numpy as np
import pandas as pd
import peers
import plain
import threadpoolctl

SEEDS = 20
EPOCHS = 12
GDX_EPOCHS = 100
TARGET_EPOCH = 6  # the loss to reach is plain LM's, from the same start, after this many epochs
PEER_SECONDS = 4  # a library trains seeds one by one, so its rate is known after a few of them
LEAST_SECONDS = 1.5  # of timing for each trainer; a shorter spell mostly measures the machine
SHAPES = [
    (256, (8, 12, 1)),
    (1030, (8, 20, 1)),
    (8192, (8, 30, 1)),
    (2000, (12, 16, 4)),
    (8192, (8, 20, 20, 1)),
]


def random_shapes(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        hidden = rng.integers(5, 21, rng.integers(1, 3))
        sizes = (rng.integers(2, 16), *hidden, rng.integers(1, 4))
        yield int(10 ** rng.uniform(2.5, 3.7)), tuple(map(int, sizes))


def table(rows, sizes):
    rng = np.random.default_rng(rows)
    x = rng.uniform(-1, 1, (rows, sizes[0]))
    signal = np.sin(x @ rng.normal(size=(sizes[0], sizes[-1])))
    return x, signal + 0.1 * rng.normal(size=signal.shape)


def steadily(call):
    once, _ = common.timed(call)
    return common.timed(call, repeats=max(round(LEAST_SECONDS / once), 3))


def time_jaxnet(rows, sizes):
    import jaxnet

    net, (x, y) = jaxnet.Network(sizes), table(rows, sizes)

    def train(trainer, seeds, epochs):
        return jaxnet.train(net, x, y, trainer, seeds=seeds, epochs=epochs)

    cold, _ = common.timed(lambda: train("lm", 1, EPOCHS))
    alone, one = steadily(lambda: train("lm", 1, EPOCHS))
    seconds, ensemble = steadily(lambda: train("lm", SEEDS, EPOCHS))
    train("gdx", 1, 1)
    gdx_seconds, gdx = common.timed(lambda: train("gdx", SEEDS, GDX_EPOCHS))
    starts = train("lm", SEEDS, 0).params
    return {
        "epoch": seconds / ensemble.epochs.sum(),
        "epoch_alone": alone / one.epochs.sum(),
        "gdx_epoch": gdx_seconds / gdx.epochs.sum(),
        "compile": cold - alone,
        "curves": ensemble.history["loss"][:, 1:],
        "starts": [plain.vector((w[s], b[s]) for w, b in starts) for s in range(SEEDS)],
    }


def time_peer(name, rows, sizes, starts):
    build, settings = peers.PEERS[name]
    x, y = table(rows, sizes)

    def probe(setting):
        train = build(sizes, x, y, setting)
        train(starts[0], 1)
        epochs = 1 if rows * len(starts[0]) > 10**6 and name in ("optimistix", "scipy") else 4
        return min(common.timed(lambda: train(starts[0], epochs))[0] for _ in range(2))

    setting = min(settings, key=probe) if len(settings) > 1 else settings[0]
    train = build(sizes, x, y, setting)
    cold, _ = common.timed(lambda: train(starts[0], EPOCHS))
    seconds, epochs, curves = [], [], []
    for start in starts:
        spent, curve = common.timed(lambda start=start: train(start, EPOCHS))
        seconds.append(spent)
        epochs.append(len(curve))
        curves.append(np.append(curve, np.full(EPOCHS, np.nan))[:EPOCHS])
        if sum(seconds) > PEER_SECONDS and name != "numpy":  # NumPy's losses are the reference
            break
    curves = np.array(curves)
    again = itertools.cycle(starts)
    while sum(seconds) < LEAST_SECONDS:
        spent, curve = common.timed(lambda: train(next(again), EPOCHS))
        seconds.append(spent)
        epochs.append(len(curve))
    result = {
        "epoch": statistics.median(np.array(seconds) / epochs),
        "compile": max(cold - seconds[0], 0.0),
        "curves": curves,
        "setting": setting,
    }
    if name == "numpy":
        with threadpoolctl.threadpool_limits(1):
            spent, _ = common.timed(lambda: plain.gdx(sizes, starts[0], x, y, GDX_EPOCHS), 3)
        result["gdx_epoch"] = spent / GDX_EPOCHS
    return result


def product_rate():
    """Operations a second in a large float64 matrix product, on all cores."""
    matrix = np.random.default_rng(0).normal(size=(2500, 2500))
    other = matrix.copy()
    return 2 * len(matrix) ** 3 / min(common.timed(lambda: matrix @ other)[0] for _ in range(4))


def compare(rows, sizes, names, rate):
    import jaxnet
    from jaxnet.core import gram

    ours, memory = common.in_own_process(time_jaxnet, rows, sizes)
    measured = {"jaxnet": (ours, memory)}
    for name in names:
        measured[name] = common.in_own_process(time_peer, name, rows, sizes, ours["starts"])
    targets = 1.001 * measured["numpy"][0]["curves"][:, TARGET_EPOCH - 1 : TARGET_EPOCH]
    operations = rows * sum(b.operations for b in gram.plan(jaxnet.Network(sizes).shapes))

    for name, (result, memory) in measured.items():
        curves = result["curves"]
        reached = curves <= targets[: len(curves)]
        needed = np.median(np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, np.inf))
        yield {
            "rows": rows,
            "network": "-".join(map(str, sizes)),
            "trainer": name,
            "us_an_epoch": 1e6 * result["epoch"],
            "times_ours": result["epoch"] / ours["epoch"],
            "times_ours_alone": result["epoch"] / ours["epoch_alone"] if name != "jaxnet" else None,
            "ms_to_target": 1e3 * needed * result["epoch"] if np.isfinite(needed) else None,
            "median_loss": np.median(np.nanmin(curves, axis=1)),
            "seeds": len(curves),
            "compile_s": result["compile"],
            "peak_mb": memory,
            "share_of_product_rate": operations / ours["epoch"] / rate
            if name == "jaxnet"
            else None,
            "gdx_us_an_epoch": 1e6 * result.get("gdx_epoch", np.nan),
            "setting": result.get("setting", ""),
        }


def plot(results):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(9, 5), layout="constrained")
    others = results[results.trainer != "jaxnet"]
    labels = [
        f"{net}, {rows:,} rows" for rows, net in zip(others.rows, others.network, strict=True)
    ]
    for (name, group), marker in zip(
        others.assign(label=labels).groupby("trainer"), "Ds^vo", strict=False
    ):
        ax.plot(group.times_ours, group.label, marker, label=name)
    ax.axvline(1, color="black")
    ax.set(
        xscale="log", xlim=(0.9, None), xlabel="time an epoch a member, as a multiple of jaxnet's"
    )
    ticks = [1, 2, 4, 10, 20, 40, 100]
    ax.set_xticks(ticks, ["jaxnet", *(f"{tick}×" for tick in ticks[1:])])
    ax.set_title(f"Levenberg-Marquardt in float64, {SEEDS} seeds")
    ax.invert_yaxis()
    ax.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def main():
    installed = {d.name.lower().replace("_", "-") for d in importlib.metadata.distributions()}
    names = [name for name in peers.PEERS if name in installed]
    rate, rows = product_rate(), []
    for shape in [*SHAPES, *random_shapes(3)]:
        rows += compare(*shape, names, rate)
        print(pd.DataFrame(rows[-len(names) - 1 :]).iloc[:, :10].to_string(), flush=True)
    results = pd.DataFrame(rows)
    common.write(
        "speed",
        results,
        plot(results),
        packages=names,
        seeds=SEEDS,
        epochs=EPOCHS,
        gdx_epochs=GDX_EPOCHS,
        target_epoch=TARGET_EPOCH,
        product_gflops=round(rate / 1e9, 1),
    )


if __name__ == "__main__":
    main()
