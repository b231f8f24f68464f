"""Elman networks on the Reber grammar and the Tomita languages, by `learn_language`.

Tomita: all strings of up to 8 symbols, labelled. Reber: 120 random good strings of up to 16.
The test strings are up to ten times as long. A seed succeeds if its network is right on all of
them and its machine is the true minimal one. The seed is chosen without them.
"""

import common
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxnet.dynamic import learn_language
from jaxnet.problems import grammars
from jaxnet.report.machines import state_diagram


def lessons():
    """Each language's name and machine, then its training strings and their labels."""
    strings = grammars.all_strings("01", 8)
    for number in range(1, 8):
        true = grammars.tomita(number)
        yield f"Tomita {number}", true, strings, list(map(true.accepts, strings))
    yield "Reber", grammars.reber(), grammars.walks(grammars.reber(), 120, 16), None


def main():
    rows, figure = [], Figure((13, 9), layout="constrained")
    for place, (name, true, strings, labels) in enumerate(lessons(), 1):
        learnt, longest = (
            learn_language(strings, labels, seeds=20 if labels else 8),
            10 * max(map(len, strings)),
        )
        tests = grammars.trial_strings(true, 300, longest, seed=1)
        wrong = np.sum(learnt.accepts(tests) != list(map(true.accepts, tests)), axis=1)
        exact = np.array([machine == true for machine in learnt.machines])
        rows.append(
            {
                "language": name,
                "test_strings": len(tests),
                "longest": longest,
                "chosen_seed": learnt.ensemble.seeds[learnt.best],
                "wrong": wrong[learnt.best],
                "states": learnt.machine.states,
                "true_machine": exact[learnt.best],
                "seeds": len(exact),
                "share_of_seeds": np.mean(exact & (wrong == 0)),
            }
        )
        ax = figure.add_subplot(3, 3, (8, 9) if name == "Reber" else place, title=name)
        if exact[learnt.best]:
            state_diagram(learnt.machine, ax=ax)
    common.write("series_languages", pd.DataFrame(rows), figure)


if __name__ == "__main__":
    main()
