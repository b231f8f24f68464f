"""LM and GDX as plain NumPy loops with analytic derivatives, sharing no code with jaxnet.

They are the baseline of the benchmarks and the independent check of the tests. A network here is
a stack of tanh layers with a linear output. Its weights are one vector: layer by layer, unit by
unit, each unit's weights and then its bias.
"""

import itertools

import numpy as np
import scipy.linalg


def layers(sizes, weights):
    start = 0
    for fan_in, units in itertools.pairwise(sizes):
        yield weights[start : start + units * (fan_in + 1)].reshape(units, -1)
        start += units * (fan_in + 1)


def vector(params):
    """One member's (weights, bias) pairs as one vector."""
    return np.concatenate([np.column_stack(layer).ravel() for layer in params])


def activations(sizes, weights, x):
    outputs = [x]
    for depth, layer in enumerate(layers(sizes, weights), start=2):
        net_input = outputs[-1] @ layer[:, :-1].T + layer[:, -1]
        outputs.append(net_input if depth == len(sizes) else np.tanh(net_input))
    return outputs


def errors(sizes, weights, x, y):
    return (activations(sizes, weights, x)[-1] - y).ravel()


def jacobian(sizes, weights, x, outputs=None):
    """(rows × outputs, weights)."""
    outputs = outputs or activations(sizes, weights, x)
    result = np.empty((len(x), sizes[-1], len(weights)))
    delta = np.broadcast_to(np.eye(sizes[-1]), (len(x), sizes[-1], sizes[-1]))
    stop = len(weights)
    for layer, inputs in zip([*layers(sizes, weights)][::-1], outputs[-2::-1], strict=True):
        block = result[:, :, stop - layer.size : stop].reshape(*delta.shape, -1)
        with_one = np.column_stack([inputs, np.ones(len(x))])
        np.einsum("nku,ni->nkui", delta, with_one, out=block)
        stop -= layer.size
        if stop:
            back = delta.reshape(-1, len(layer)) @ layer[:, :-1]
            delta = back.reshape(len(x), sizes[-1], -1) * (1 - inputs**2)[:, None]
    return result.reshape(-1, len(weights))


def gradient(sizes, weights, outputs, y):
    """Of the mean squared error, by backpropagation."""
    delta, parts = 2 * (outputs[-1] - y) / y.size, []
    for layer, inputs in zip([*layers(sizes, weights)][::-1], outputs[-2::-1], strict=True):
        parts.append(np.column_stack([delta.T @ inputs, delta.sum(axis=0)]).ravel())
        if inputs is not outputs[0]:
            delta = delta @ layer[:, :-1] * (1 - inputs**2)
    return np.concatenate(parts[::-1])


def lm(sizes, weights, x, y, epochs, goal=0.0, damping=1e-3):
    """Return the last weights and the mean squared error after each epoch."""
    outputs = activations(sizes, weights, x)
    losses = [np.mean((outputs[-1] - y) ** 2)]
    while len(losses) <= epochs and losses[-1] > goal and damping <= 1e10:
        slopes = jacobian(sizes, weights, x, outputs)
        gram, downhill = slopes.T @ slopes, (y - outputs[-1]).ravel() @ slopes
        if np.linalg.norm(downhill) < 1e-10:
            break
        losses.append(losses[-1])
        while damping <= 1e10:
            _, step, failed = scipy.linalg.lapack.dposv(
                gram + damping * np.eye(len(gram)), downhill
            )
            trial = activations(sizes, weights + step, x)
            loss = np.mean((trial[-1] - y) ** 2)
            if not failed and loss < losses[-1]:
                weights, outputs, losses[-1] = weights + step, trial, loss
                damping = max(damping * 0.1, 1e-20)
                break
            damping *= 10
    return weights, np.array(losses)


def gdx(sizes, weights, x, y, epochs, goal=0.0, rate=0.01, momentum=0.9):
    """Return the last weights and the mean squared error after each epoch."""
    outputs = activations(sizes, weights, x)
    losses = [np.mean((outputs[-1] - y) ** 2)]
    uphill = gradient(sizes, weights, outputs, y)
    step = -rate * uphill
    while len(losses) <= epochs and losses[-1] > goal and np.linalg.norm(uphill) >= 1e-6:
        step = momentum * step - (1 - momentum) * rate * uphill
        outputs = activations(sizes, weights + step, x)
        loss = np.mean((outputs[-1] - y) ** 2)
        if loss / losses[-1] <= 1.04:
            rate *= 1.05 if loss < losses[-1] else 1.0
            weights = weights + step
            uphill = gradient(sizes, weights, outputs, y)
        else:
            rate *= 0.7
            step, loss = -rate * uphill, losses[-1]
        losses.append(loss)
    return weights, np.array(losses)
