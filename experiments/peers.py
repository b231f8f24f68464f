"""Other Levenberg-Marquardt trainers behind one interface, each with the settings worth trying.

A peer is called with (sizes, x, y, setting) and returns `train(weights, epochs)`, which gives the
mean squared error after each epoch: a step that lowers the error, with the failed trials before
it, as jaxnet counts them. optimistix and nlls-gram are asked for trials, so they may give fewer.
Weights are laid out as in `plain`.
"""

import contextlib
import functools

import numpy as np
import plain
import threadpoolctl


def numpy_loop(sizes, x, y, threads):
    threadpoolctl.threadpool_limits(threads)
    return lambda weights, epochs: plain.lm(sizes, weights, x, y, epochs)[1][1:]


def torch_lm(sizes, x, y, setting):
    import torch
    import torch_levenberg_marquardt as tlm

    x, y = torch.tensor(x), torch.tensor(y)

    def train(weights, epochs):
        modules = []
        for layer in plain.layers(sizes, weights):
            linear = torch.nn.Linear(layer.shape[1] - 1, len(layer), dtype=torch.float64)
            linear.weight.data, linear.bias.data = map(torch.tensor, (layer[:, :-1], layer[:, -1]))
            modules += [linear, torch.nn.Tanh()]
        # It divides JᵀJ by the rows, so this damping gives the same steps as ours.
        damping = tlm.damping.StandardDampingStrategy(1e-3 / len(x), min_value=1e-20)
        module = tlm.training.LevenbergMarquardtModule(
            torch.nn.Sequential(*modules[:-1]), damping_strategy=damping, **setting
        )
        return [module.training_step(x, y)[1].item() for _ in range(epochs)]

    return train


def scipy_least_squares(sizes, x, y, setting):
    import scipy.optimize

    threadpoolctl.threadpool_limits(setting["threads"])

    def train(weights, epochs):
        losses = []

        def jacobian(weights):  # called once for each accepted step
            losses.append(np.mean(plain.errors(sizes, weights, x, y) ** 2))
            if len(losses) > epochs:
                raise InterruptedError
            return plain.jacobian(sizes, weights, x)

        errors = functools.partial(plain.errors, sizes, x=x, y=y)
        with contextlib.suppress(InterruptedError):
            scipy.optimize.least_squares(errors, weights, jacobian, method=setting["method"])
        return losses[1:]

    return train


def _jax_errors(sizes):
    import jax

    jax.config.update("jax_enable_x64", True)

    def errors(weights, data):
        signal, y = data
        for depth, layer in enumerate(plain.layers(sizes, weights), start=2):
            signal = signal @ layer[:, :-1].T + layer[:, -1]
            signal = signal if depth == len(sizes) else jax.numpy.tanh(signal)
        return (signal - y).ravel()

    return jax, errors


def _falls(losses):
    """Of the losses after each trial, those of the accepted steps."""
    return losses[1:][losses[1:] < np.minimum.accumulate(losses)[:-1]]


def optimistix_lm(sizes, x, y, solver_name):
    import equinox
    import lineax
    import optimistix

    jax, errors = _jax_errors(sizes)
    linear = lineax.QR() if solver_name == "qr" else lineax.Normal(lineax.Cholesky())
    solver, data = (
        optimistix.LevenbergMarquardt(0.0, 0.0, linear_solver=linear),
        jax.device_put((x, y)),
    )
    shape = jax.ShapeDtypeStruct((y.size,), float)

    def with_aux(weights, data):
        return errors(weights, data), None

    @equinox.filter_jit
    def train(weights, epochs, data):
        state = solver.init(with_aux, weights, data, {}, shape, None, frozenset())
        moving, fixed = equinox.partition(state, equinox.is_array)

        def step(carry, _):
            state = equinox.combine(carry[1], fixed)
            weights, state, _ = solver.step(with_aux, carry[0], data, {}, state, frozenset())
            loss = jax.numpy.mean(state.f_info.residual**2)
            return (weights, equinox.filter(state, equinox.is_array)), loss

        return jax.lax.scan(step, (weights, moving), length=epochs)[1]

    def accepted(weights, epochs):
        return _falls(np.asarray(train(jax.device_put(weights), epochs + 1, data)))

    return accepted


def nlls_gram_lm(sizes, x, y, setting):
    import nlls_gram

    jax, errors = _jax_errors(sizes)
    solver, data = nlls_gram.LevenbergMarquardt(errors, **setting), jax.device_put((x, y))
    update = jax.jit(solver.update)

    def train(weights, epochs):
        weights, losses = jax.device_put(weights), []
        state = solver.init(weights, data)
        for _ in range(epochs + 1):
            weights, state, info = update(weights, state, data)
            losses.append(info.loss)
        return _falls(np.array(losses) / y.size)

    return train


# By distribution name: the peer and its settings.
PEERS = {
    "numpy": (numpy_loop, [1, None]),
    "torch-levenberg-marquardt": (
        torch_lm,
        [
            {"solve_method": method, "max_batch_size": rows}
            for method in ("cholesky", "solve")
            for rows in (None, 1024, 2048, 4096)
        ],
    ),
    "optimistix": (optimistix_lm, ["qr", "cholesky"]),
    "nlls-gram": (nlls_gram_lm, [{"geodesic_acceleration": False}]),
    "scipy": (
        scipy_least_squares,
        [{"method": "trf", "threads": 1}, {"method": "trf", "threads": None}],
    ),
}
