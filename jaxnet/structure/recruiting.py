"""Two recipes for a round of cascade correlation: train a pool of candidates, then the outputs.

Both see a table of sources with rows last: the inputs, every hidden unit's place, and ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnet.core.losses import SquaredError
from jaxnet.core.network import propagate
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.core.objective import Penalised
from jaxnet.core.pytrees import pytree, static
from jaxnet.core.transfers import lookup
from jaxnet.structure import shared

_RIDGE = 1e-4  # keeps the output weights finite once the classes are separated
_NEWTON_STEPS = 50
_JITTER = 1e-6  # a source that adds less variance than this to the earlier ones is left out
_ADAM_STEPS = np.arange(1, 101)
_ADAM_CORRECTION = np.sqrt(1 - 0.999**_ADAM_STEPS) / (1 - 0.9**_ADAM_STEPS)

# Adam's rate, and the steps after which only the finalists go on. Long steps rank candidates early,
# but they lose a Gaussian's peak, and they saturate a unit that should follow a smooth curve.
_SEARCH, _REGRESSION_SEARCH = {"tansig": (0.5, 25), "radbas": (0.1, 100)}, (0.05, 100)
_FINALISTS = 4


def sources_of(layer: NetworkObjective) -> Array:
    """What an output layer reads: (sources, rows)."""
    x = layer.chunks.x[0]
    return jnp.vstack([x, jnp.ones_like(x[:1])])


def _outputs(layer: NetworkObjective, weights: Array) -> Array:
    return propagate(layer.net, layer.params(weights), layer.chunks.x[0])[-1].output


@jax.custom_jvp
def _nearly_tanh(net_input: Array) -> Array:
    """Padé's ratio, within 0.002 of tanh and cheaper. A rougher one costs hidden units."""
    n = jnp.clip(net_input, -3.6, 3.6)
    square = n * n
    return n * (945 + square * (105 + square)) / (945 + square * (420 + 15 * square))


_nearly_tanh.defjvps(lambda change, value, _: change * (1 - value * value))


@pytree
class Newton:
    """Candidates by Adam on whitened sources, and outputs by Newton's method."""

    pool: int = static()
    transfer: str = static()

    def recruit(self, layer: NetworkObjective, weights: Array, key: Array) -> tuple[Array, Array]:
        """The best candidate's weights, and those that the outputs should first give it."""
        sources, (_, y, emphasis) = sources_of(layer), (part[0] for part in layer.chunks)
        root = jnp.sqrt(emphasis.mean(axis=0) / emphasis.mean(axis=0).sum())[None]
        whiten = shared.whitener((root * sources) @ (root * sources).T, _JITTER)
        whiten *= jnp.sum((root * (whiten @ sources)) ** 2, axis=1, keepdims=True) > 0.5
        errors = emphasis * (_outputs(layer, weights) - y)
        errors /= jnp.linalg.norm(errors) + 1e-300

        # A candidate is only a feature for the outputs to weigh, so float32 will do for the search.
        white, errors, root = (a.astype(jnp.float32) for a in (whiten @ sources, errors, root))
        rough = layer.is_likelihood and self.transfer == "tansig"
        apply = _nearly_tanh if rough else lookup(self.transfer).apply

        def merit(pool: Array) -> Array:
            # Every sum over rows is a product, which XLA runs several times faster than a `sum`.
            values = apply(pool @ white)
            covariance = values @ errors.T
            if layer.is_likelihood:
                return jnp.sum(jnp.abs(covariance), axis=1)
            # What the unit would take off the squared error. Covariance alone favours step shapes.
            novel = values**2 @ root[0] ** 2 - jnp.sum((values @ (root**2 * white).T) ** 2, axis=1)
            return jnp.sqrt(jnp.sum(covariance**2, axis=1) / (jnp.maximum(novel, 0) + 1e-4) + 1e-20)

        def climb(carry: Any, rate: Any) -> tuple[Any, None]:
            pool, mean, square = carry
            slope = jax.grad(lambda pool: merit(pool).sum())(pool)
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            return (pool + rate * mean / (jnp.sqrt(square) + 1e-10), mean, square), None

        used = jnp.any(whiten != 0, axis=1)[None]
        pool = used * jax.random.uniform(key, (self.pool, len(white)), jnp.float32, -0.5, 0.5)
        rate, heat = _SEARCH[self.transfer] if layer.is_likelihood else _REGRESSION_SEARCH
        rates = (rate * _ADAM_CORRECTION).astype(np.float32)
        carry, _ = jax.lax.scan(climb, (pool, 0 * pool, 0 * pool), rates[:heat])
        _, finalists = jax.lax.top_k(merit(carry[0]), min(_FINALISTS, self.pool))
        (pool, _, _), _ = jax.lax.scan(
            climb, jax.tree.map(lambda a: a[finalists], carry), rates[heat:]
        )
        return pool[merit(pool).argmax()] @ whiten, jnp.zeros(len(y))

    def refit(self, layer: NetworkObjective, weights: Array) -> Array:
        """The output weights, trained from these."""
        objective = Penalised(layer, _RIDGE)
        return shared.settle(objective, weights, jnp.ones_like(weights), _NEWTON_STEPS).weights


class _Phase(NamedTuple):
    """Quickprop's settings, as published for the two spirals."""

    decay: float
    patience: int  # epochs without a change of more than `threshold` times the figure
    threshold: float
    epochs: int = 100
    growth: float = 2.0  # the most that a step may exceed the last one by


_OUTPUTS, _CANDIDATES = _Phase(1e-4, 12, 0.01), _Phase(0.0, 8, 0.03)


@pytree
class Quickprop:
    """Fahlman and Lebiere's recipe: candidates and outputs both by quickprop."""

    pool: int = static()
    transfer: str = static()

    def recruit(self, layer: NetworkObjective, weights: Array, key: Array) -> tuple[Array, Array]:
        """The best candidate's weights, and those that the outputs should first give it."""
        sources, errors = sources_of(layer), self._errors(layer, weights)
        emphasis, used = layer.chunks.emphasis[0], jnp.any(sources != 0, axis=1)
        centred = errors - emphasis * (errors.sum(1) / (emphasis.sum(1) + 1e-300))[:, None]
        centred /= jnp.sum(errors**2) + 1e-300
        # Their units are logsig(n) − ½ and exp(−n²/2), which are ours with other scales.
        gain, height = (0.5, 0.5) if self.transfer == "tansig" else (0.5**0.5, 1.0)

        def covariance(candidate: Array) -> Array:
            return centred @ (height * lookup(self.transfer).apply(gain * candidate @ sources))

        def slopes(pool: Array) -> tuple[Array, Array]:
            return jax.vmap(jax.value_and_grad(lambda c: -jnp.abs(covariance(c)).sum()))(pool)

        pool = used[None] * jax.random.uniform(key, (self.pool, len(used)), float, -1, 1)
        pool = _quickprop(slopes, pool, 100 / (emphasis.mean(0).sum() * used.sum()), _CANDIDATES)
        best = pool[slopes(pool)[0].argmin()]
        return gain * best, -height * covariance(best) * layer.is_likelihood

    def refit(self, layer: NetworkObjective, weights: Array) -> Array:
        """The output weights, trained from these."""
        sources = sources_of(layer)

        def slopes(weights: Array) -> tuple[Array, Array]:
            total = shared.scored_by(layer, SquaredError()).loss(weights)
            return total, (self._errors(layer, weights) @ sources.T).ravel()

        rate = len(layer.chunks.y[0]) / layer.count
        if not layer.is_likelihood:  # a linear output has no flat ends to damp its steps
            rate /= jnp.any(sources != 0, axis=1).sum()
        return _quickprop(slopes, weights, rate, _OUTPUTS)

    def _errors(self, layer: NetworkObjective, weights: Array) -> Array:
        outputs = _outputs(layer, weights)
        slope = outputs * (1 - outputs) + 0.1 if layer.is_likelihood else 1.0
        return layer.chunks.emphasis[0] * (outputs - layer.chunks.y[0]) * slope


def _quickprop(
    slopes: Callable[[Array], tuple[Array, Array]], weights: Array, rate: Any, phase: _Phase
) -> Array:
    """Move each weight to the bottom of the parabola through its last two slopes (Fahlman 1988)."""

    def epoch(carry: Any) -> Any:
        done, deadline, figure, weights, last_slope, last_step = carry
        values, slope = slopes(weights)
        slope += phase.decay * weights
        side, limit = jnp.sign(last_step), phase.growth / (1 + phase.growth)
        steep = slope * side <= limit * last_slope * side
        jump = last_step * jnp.where(steep, phase.growth, slope / (last_slope - slope))
        step = jnp.where(slope * side <= 0, jump - rate * slope, jump)
        changed = jnp.abs(values.min() - figure) > phase.threshold * jnp.abs(figure)
        deadline = jnp.where(changed & (done > 0), done + phase.patience, deadline)
        figure = jnp.where(changed, values.min(), figure)
        return done + 1, deadline, figure, weights + step, slope, step

    zero = jnp.zeros((), int)
    start = (zero, zero + phase.epochs, jnp.zeros(()), weights, 0 * weights, 0 * weights)
    return jax.lax.while_loop(
        lambda carry: carry[0] < jnp.minimum(carry[1], phase.epochs), epoch, start
    )[3]
