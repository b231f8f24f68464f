"""The classical methods: threshold units, and networks that grow or shrink.

Each returns an `Ensemble` of ordinary networks, for `simulate`, `as_model` and the plots.
"""

from jaxnet.structure.growing import cascade
from jaxnet.structure.logic import gate, truth_table
from jaxnet.structure.members import at_epoch, compact, dropped_inputs, snapshot
from jaxnet.structure.pruning import prune
from jaxnet.structure.rules import delta_rule, perceptron
from jaxnet.structure.teaching import from_weights, trace
from jaxnet.structure.trees import upstart

__all__ = [
    "at_epoch",
    "cascade",
    "compact",
    "delta_rule",
    "dropped_inputs",
    "from_weights",
    "gate",
    "perceptron",
    "prune",
    "snapshot",
    "trace",
    "truth_table",
    "upstart",
]
