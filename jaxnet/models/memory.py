"""What a series model adds to a static one."""

from typing import NamedTuple


class Memory(NamedTuple):
    """The lags of a series model, and the layer that is fed back.

    At step t the network's inputs are the encoded input features at t − d for each d of
    `input_lags`, followed by the outputs of layer `feedback_layer` at t − d for each d of
    `feedback_lags`: whole vectors, smallest lag first. Fed-back values are in the network's own
    units, before decoding. Each member feeds back its own.
    """

    input_lags: tuple[int, ...]  # from 0 up
    feedback_lags: tuple[int, ...]  # from 1 up
    feedback_layer: int = -1  # the output for NARX; 1, the hidden layer, for an Elman network
