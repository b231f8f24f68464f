"""Regenerate results/ by running every experiment in turn. It takes about two hours on two cores.

It needs JAXNET_DATA, the `dev` and `peers` extras, and for the timings a quiet machine.
"""

import subprocess
import sys
from pathlib import Path

import common

if __name__ == "__main__":
    (common.RESULTS / "uci_splits.csv").unlink(missing_ok=True)  # or that benchmark would resume
    for script in sorted(Path(__file__).parent.glob("*.py")):
        if "common.write(" in script.read_text("utf-8") and not script.samefile(__file__):
            print(f"\n{script.name}", flush=True)
            subprocess.run([sys.executable, script], check=True)
