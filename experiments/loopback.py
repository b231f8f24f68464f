"""A real Dask scheduler and workers, as separate processes that only this machine can reach."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def cluster(workers=2, **environment):
    """The client and the workers' processes. Each has an empty folder of its own."""
    import distributed

    with contextlib.ExitStack() as stack:

        def start(*words):
            home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *_LOCAL],
                cwd=home,
                env=os.environ | environment | {"DASK_TEMPORARY_DIRECTORY": home},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process, Path(home)

        scheduler, home = start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        address = _address(scheduler, home / "address.json")
        processes = [start("worker", address, "--no-nanny")[0] for _ in range(workers)]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client, processes


def _address(scheduler, file):
    while scheduler.poll() is None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_bytes())["address"]
        time.sleep(0.05)
    raise ChildProcessError("dask scheduler did not start")
