"""Running blocks on Dask. A scheduler imports this module, so it loads nothing heavy."""

import collections
import concurrent.futures
import contextlib
import functools
import logging
import pickle
import secrets
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxnet.sweeps.blocks import Block, Plan
    from jaxnet.sweeps.folder import Columns

_IN_HAND = 2  # blocks a worker: one fills all its cores, and the next hides the round trip
_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0  # between looks for new workers


@contextlib.contextmanager
def connected(client: Any) -> Iterator[Any]:
    """The caller's own client, left open, or one to the scheduler at an address."""
    if not isinstance(client, str):
        yield client
        return
    try:
        import distributed
    except ImportError:
        raise ValueError(
            'a scheduler needs Dask: in your clone of jaxnet, run pip install ".[dask]"'
        ) from None
    try:
        own = distributed.Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(f"no Dask scheduler answers at {client}") from None
    with own:
        yield own


def run(
    client: Any, plan: "Plan", blocks: Sequence["Block"]
) -> Iterator[tuple["Block", "Columns"]]:
    """Each block with its results, as they finish. Workers may come and go meanwhile."""
    import cloudpickle
    import dask
    import distributed

    from jaxnet.sweeps.identity import versions

    name, waiting = f"jaxnet-{secrets.token_hex(8)}", collections.deque(blocks)
    # A task and not a `scatter`, so that the scheduler can send it again if every worker dies.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        shared = client.submit(bytes, cloudpickle.dumps(plan), key=f"plan-{name}")
    submit = functools.partial(client.submit, _train, shared, versions(), allow_other_workers=True)
    flying: dict[Any, tuple[Block, str]] = {}
    news = threading.Event()
    try:
        while waiting or flying:
            workers = _workers(client)
            held = collections.Counter(worker for _, worker in flying.values())
            for level in range(_IN_HAND):
                for worker in workers:
                    if waiting and held[worker] <= level:
                        block = waiting.popleft()
                        key = f"block-{name}-{len(waiting)}"
                        future = submit(*block, key=key, workers=[worker])
                        future.add_done_callback(lambda _: news.set())
                        flying[future] = block, worker
            news.wait(_POLL_SECONDS)
            news.clear()
            for future in [future for future in flying if future.done()]:
                yield flying.pop(future)[0], future.result()
    except distributed.KilledWorker:
        raise ChildProcessError(
            "one block killed several Dask workers in turn; they may need more memory"
        ) from None
    except (concurrent.futures.CancelledError, distributed.comm.CommClosedError):
        raise ConnectionError("lost the Dask scheduler; run the sweep again to resume") from None
    finally:
        for future in (*flying, shared):
            future.release()


def _workers(client: Any) -> list[str]:
    if not (workers := client.nthreads()):
        logging.getLogger(__name__).warning("waiting for a Dask worker to join")
        client.wait_for_workers(1)
        return _workers(client)
    return list(workers)


def _train(plan: bytes, expected: dict[str, str], cell: int, seeds: Any) -> "Columns":
    from jaxnet.sweeps.blocks import Block
    from jaxnet.sweeps.identity import versions

    for package, version in versions().items():
        if version != expected[package]:
            raise ValueError(
                f"a Dask worker has {package} {version} and this machine {expected[package]}, "
                "so their runs could differ; install the same versions on both"
            )
    return _unpacked(plan).run(Block(cell, seeds))


@functools.lru_cache(2)
def _unpacked(packed: bytes) -> "Plan":
    """Unpacked once, since every new copy of a user's function would be compiled again."""
    import dataclasses

    import jax

    plan = pickle.loads(packed)
    for cell in plan.cells:
        # A class from the user's script arrives without its registration as a pytree.
        if dataclasses.is_dataclass(cell.trainer) and jax.tree_util.all_leaves([cell.trainer]):
            jax.tree_util.register_dataclass(type(cell.trainer))
    return plan
