"""Gradient descent with momentum and an adaptive rate, as a chain of three optax stages.

The last stage vetoes a bad step by returning zeros. The first two remember the parameters, so at
the next update they see that nothing moved: the rate shrinks and the momentum starts afresh.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxnet.core.checks import number
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import choose, pytree
from jaxnet.trainers.base import State, stationary, with_gradient


class RateState(NamedTuple):
    rate: Array  # the one that the last update used
    last_value: Array  # NaN before the first update
    last_params: Any


class MomentumState(NamedTuple):
    step: Any
    last_params: Any


class VetoState(NamedTuple):
    """The loss and gradient after the update, named for `optax.value_and_grad_from_state`."""

    value: Array  # infinite when unknown
    grad: Any


def adapt_rate(
    rate: float, increase: float, decrease: float
) -> optax.GradientTransformationExtraArgs:
    """Scale by −rate. It grows after a step that lowered the loss, and shrinks after a veto."""

    def init(params: Any) -> RateState:
        return RateState(_scalar(rate, params), _scalar(jnp.nan, params), params)

    def update(
        updates: Any, state: RateState, params: Any = None, *, value: Array, **_: Any
    ) -> tuple[Any, RateState]:
        vetoed = _unchanged(params, state.last_params) & ~jnp.isnan(state.last_value)
        factor = jnp.where(vetoed, decrease, jnp.where(value < state.last_value, increase, 1.0))
        rate = _scalar(state.rate * factor, params)
        return optax.tree.scale(-rate, updates), RateState(rate, _scalar(value, params), params)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]


def add_momentum(momentum: float) -> optax.GradientTransformation:
    """Blend each update with the last step. The first, and the first after a veto, go in whole."""

    def init(params: Any) -> MomentumState:
        return MomentumState(optax.tree.zeros_like(params), params)

    def update(updates: Any, state: MomentumState, params: Any = None) -> tuple[Any, MomentumState]:
        blended = optax.tree.update_moment(updates, state.step, momentum, order=1)
        step = choose(_unchanged(params, state.last_params), updates, blended)
        return step, MomentumState(step, params)

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]


def veto_rise(max_rise: float) -> optax.GradientTransformationExtraArgs:
    """Try the step, and return zeros if the loss rises by more than this share, or is NaN."""

    def init(params: Any) -> VetoState:
        return VetoState(_scalar(jnp.inf, params), optax.tree.zeros_like(params))

    def update(
        updates: Any,
        state: VetoState,
        params: Any = None,
        *,
        value: Array,
        value_fn: Callable[[Any], Array],
        grad: Any = None,
        **_: Any,
    ) -> tuple[Any, VetoState]:
        trial, trial_grad = jax.value_and_grad(value_fn)(optax.apply_updates(params, updates))
        unmoved = init(params) if grad is None else VetoState(_scalar(value, params), grad)
        return choose(
            trial <= value + max_rise * jnp.abs(value),
            (updates, VetoState(_scalar(trial, params), trial_grad)),
            (optax.tree.zeros_like(updates), unmoved),
        )

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]


def _scalar(value: Any, params: Any) -> Array:
    return jnp.asarray(value, jnp.result_type(*jax.tree.leaves(params)))


def _unchanged(params: Any, last_params: Any) -> Array:
    if params is None:
        raise ValueError("gdx needs the parameters: call update(grads, state, params, ...)")
    return jnp.array(jax.tree.leaves(jax.tree.map(jnp.array_equal, params, last_params))).all()


@pytree
class GDX:
    """The chain as a trainer. It reuses the veto's trial, so an epoch evaluates the model once."""

    rate: float
    momentum: float
    increase: float
    decrease: float
    max_rise: float
    min_grad: float

    def chain(self) -> optax.GradientTransformationExtraArgs:
        return optax.chain(
            adapt_rate(self.rate, self.increase, self.decrease),
            add_momentum(self.momentum),
            veto_rise(self.max_rise),
        )

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        stages = self.chain().init(weights)
        return with_gradient(objective, weights, stages, rate=_scalar(self.rate, weights))

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        gradient, stages = state.memory
        change, stages = self.chain().update(
            gradient,
            stages,
            state.weights,
            value=state.loss,
            grad=gradient,
            value_fn=objective.loss,
        )
        pace, _, after = stages
        moved = State(
            state.weights + change,
            after.value,
            {"rate": pace.rate},
            (after.grad, stages),
            state.evaluations + 1,
            state.derivatives + 1,
        )
        return moved, stationary(gradient, self.min_grad)


class Chain(optax.GradientTransformationExtraArgs):
    """An optax optimiser that carries its settings as numbers, which `train` need not recompile."""

    trainer: GDX

    def __new__(cls, trainer: GDX) -> "Chain":
        chain = super().__new__(cls, *trainer.chain())
        chain.trainer = trainer
        return chain

    def __getnewargs__(self) -> tuple[GDX]:  # for pickle, which cannot store the closures
        return (self.trainer,)

    def __repr__(self) -> str:
        return repr(self.trainer)


def gdx(
    rate: float = 0.01,
    *,
    momentum: float = 0.9,
    increase: float = 1.05,
    decrease: float = 0.7,
    max_rise: float = 0.04,
    min_grad: float = 1e-6,
) -> Chain:
    """Gradient descent with momentum and an adaptive rate: MATLAB's `traingdx` and its defaults.

    The step is d ← momentum·d − (1 − momentum)·rate·g, for the gradient g of the mean loss.
    The result is an `optax.chain`. In a loop of your own, call it as you would a line search:
    `update(grads, state, params, value=loss, value_fn=loss_fn)`.

    Args:
        rate: The learning rate at the start.
        momentum: The share of the last step that is kept. With 0 this is `traingda`.
        increase: Multiplies the rate after a step that lowers the loss.
        decrease: Multiplies the rate after a vetoed step.
        max_rise: A step that raises the loss by more than this share is vetoed.
        min_grad: `train` stops when |g| falls below this.
    """
    return Chain(
        GDX(
            number("rate", rate),
            number("momentum", momentum, "[0, 1)"),
            number("increase", increase, "[1, inf)"),
            number("decrease", decrease, "(0, 1]"),
            number("max_rise", max_rise, "[0, inf)"),
            number("min_grad", min_grad, "[0, inf)"),
        )
    )
