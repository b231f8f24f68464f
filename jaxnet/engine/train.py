"""`train`: one model, many seeds."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxnet.core import checks
from jaxnet.core.custom import Custom
from jaxnet.core.network import Network
from jaxnet.core.objective import Penalised
from jaxnet.engine import machine, runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.engine.problems import CustomProblem, NetworkProblem
from jaxnet.trainers.registry import as_trainer, is_users

_MAX_EPOCHS = 2**31 - 1


def train(
    net: Network | Custom,
    x: ArrayLike,
    y: ArrayLike,
    trainer: Any = "lm",
    *,
    seeds: int | Iterable[int] | None = None,
    epochs: int = 100,
    goal: float | None = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    patience: int | None = 6,
    time_limit: float | None = None,
    params: Any = None,
    ranges: ArrayLike | None = None,
    loss: str | Callable[..., Any] = "mse",
    decay: float = 0.0,
    weights: ArrayLike | None = None,
    output_weights: ArrayLike | None = None,
    slopes: ArrayLike | None = None,
    record: Callable[[Any], Any] | None = None,
    dtype: DTypeLike = np.float64,
) -> Ensemble:
    """Train one member for each seed, on all cores, with the data exactly as given.

    A seed fixes its member completely, whatever other seeds are trained beside it, and gives
    every trainer the same start.

    Args:
        net: A `Network`, or your own model as `Custom(init, residuals)`.
        x: Inputs, (rows, inputs).
        y: Targets, (rows, outputs) or (rows,). A network skips each target that is NaN.
        trainer: Such as `lm()` or its name, an optax optimiser, or your own `Trainer`.
        seeds: Such as `range(100)`; a number N means seeds 0 to N − 1. By default seed 0 alone.
        epochs: The most epochs for each seed.
        goal: Stop when the mean loss is this low.
        validation: Held-out (x, y). The weights that did best on them are the ones returned.
        patience: Stop after this many epochs worse than the best on the validation rows.
        time_limit: Seconds for each seed. The only setting that makes results vary.
        params: Starting parameters in place of random ones: one set, or one for each seed.
        ranges: (inputs, 2), for Nguyen-Widrow initialisation. By default the range of x.
        loss: "mse", "crossentropy" (for a logsig or softmax output), or a JAX function of
            (outputs, targets) that works elementwise. It is averaged over rows and outputs.
        decay: Adds decay·Σw² to the summed loss; biases count as weights.
        weights: One for each row. A weight of 2 counts a row twice.
        output_weights: One for each output.
        slopes: Measured ∂y/∂x, (rows, outputs, inputs), to fit as well; NaN where unknown.
        record: A JAX function of the parameters, returning an array or a dict of them for
            the history at each epoch.
        dtype: float64, or float32 for speed on a GPU.
    """
    trainer = as_trainer(trainer)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float64 or float32, not {np.dtype(dtype)}")
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise ValueError("validation must be a pair, (x, y), of held-out rows")
    epochs = min(checks.whole_number("epochs", epochs), _MAX_EPOCHS)
    goal = -math.inf if goal is None else checks.number("goal", goal, "(-inf, inf)")
    failures = math.inf if patience is None else checks.whole_number("patience", patience, least=1)
    seconds = math.inf if time_limit is None else checks.number("time_limit", time_limit)
    decay = checks.number("decay", decay, "[0, inf)")

    with machine.full_precision():
        problem = _problem(net, x, y, loss, weights, output_weights, ranges, slopes)
        given = None if params is None else np.atleast_2d(problem.flatten(params))
        if seeds is None:
            seeds = 1 if given is None else len(given)
        seeds = checks.seed_list(seeds)
        size = problem.size(getattr(trainer, "second_order", False))
        size.blocks_that_fit(len(seeds))  # refuse now, before anything large is allocated

        objective = problem.objective()
        task = Task(
            Penalised(objective, decay) if decay else objective,
            trainer,
            epochs,
            goal,
            None if validation is None else problem.validation(*validation),
            float(failures),
            record,
        )
        starts = _starts(problem, seeds, given).astype(dtype, copy=False)
        # Compiled code is kept, but a user's function may read a global that has since changed.
        own_model = not isinstance(net, Network) or not net.all_named or callable(loss) or record
        if (own_trainer := is_users(trainer)) or own_model:
            traced = Task.first_epoch if own_trainer else Task.start
            task = dataclasses.replace(
                task, fingerprint=machine.fingerprint(traced, task, starts[0].astype(float), 0)
            )
        (outcome,) = runner.run([runner.Job(task, starts, seeds, size, seconds)])

        trained = problem.unflatten(outcome.best.weights)
        mse = problem.mse(trained, None if decay else outcome.best.loss)
        return Ensemble.of(problem.net, seeds, trained, mse, outcome)


def _problem(
    net: Any, x: ArrayLike, y: ArrayLike, loss: Any, *network_options: Any
) -> NetworkProblem | CustomProblem:
    if isinstance(net, Network):
        return NetworkProblem(net, x, y, loss, *network_options)
    if not (isinstance(net, tuple) and len(net) in (2, 3) and all(map(callable, net[:2]))):
        raise TypeError(
            f"net must be like jaxnet.Network((8, 12, 1)) or jaxnet.Custom(init, residuals), "
            f"not {net!r}"
        )
    if loss != "mse" or any(option is not None for option in network_options):
        raise ValueError(
            "loss, weights, output_weights, ranges and slopes are for networks; "
            "a custom model's own functions decide these"
        )
    return CustomProblem(Custom(*net), x, y)


def _starts(
    problem: NetworkProblem | CustomProblem, seeds: np.ndarray, given: np.ndarray | None
) -> np.ndarray:
    if given is None:
        return np.stack([problem.draw(int(seed)) for seed in seeds])
    if len(given) not in (1, len(seeds)):
        raise ValueError(f"params holds {len(given)} members but there are {len(seeds)} seeds")
    if not np.isfinite(given).all():
        raise ValueError("params has NaN or infinite values")
    return np.broadcast_to(given, (len(seeds), given.shape[1]))
