"""The ensemble runner: many members through the loop, on every core and device.

One `vmap` over all members would run each until the slowest stops, on one core. So members are
vmapped in blocks of a fixed width, and a compiled call runs a block for a short segment. Between
segments, finished members retire and waiting ones take their places. Each core has a thread with
a block of its own. A member's arithmetic depends on none of this, so neither do its bits.
"""

import collections
import concurrent.futures
import contextlib
import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnet.engine import machine
from jaxnet.engine.loop import SEGMENT, Best, Run, Task, advance_block, start_block
from jaxnet.trainers.base import Stop

_SEGMENT_SECONDS = 0.1  # long enough to hide Python's share, short enough for a prompt Ctrl-C
_EMPTY = -1


class Job(NamedTuple):
    """One task, and the members to take through it."""

    task: Task
    starts: np.ndarray  # (members, weights); training runs in this array's precision
    seeds: np.ndarray
    size: machine.Size
    time_limit: float = math.inf  # seconds for each member
    vmapped: bool = True  # not for a lone member, or members whose epochs differ in length
    quick: bool = False  # one of many shapes, so that compiling outweighs running


class Outcome(NamedTuple):
    """A job's results, as NumPy arrays with the members first."""

    best: Best
    epochs: np.ndarray
    stop: np.ndarray  # in words
    figures: dict[str, np.ndarray]  # the trainer's, after the last epoch
    history: dict[str, Any]  # (members, epochs + 1, ...), NaN once a member has stopped


def run(jobs: Sequence[Job]) -> list[Outcome]:
    """Train every member of every job. Jobs share the cores, so one's stragglers idle none."""
    fitting = min((job.size.blocks_that_fit(len(job.seeds)) for job in jobs), default=1)
    lanes = machine.lanes()[:fitting]
    free_lanes: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in lanes:
        free_lanes.put(device)
    cancelled = threading.Event()

    def work(roster: _Roster) -> None:
        device = free_lanes.get()
        try:
            with machine.full_precision(), jax.default_device(device):
                _Block(roster, device).drain(cancelled)
        finally:
            free_lanes.put(device)

    rosters = [_Roster(job) for job in jobs]
    with (
        machine.single_threaded_blas,
        concurrent.futures.ThreadPoolExecutor(len(lanes), "jaxnet") as pool,
        _progress_bar() as show,
    ):
        try:
            pending = {
                pool.submit(work, roster)
                for roster in rosters
                for _ in range(min(len(lanes), math.ceil(len(roster.waiting) / roster.width)))
            }
            while pending:
                done, pending = concurrent.futures.wait(pending, 0.2, "FIRST_EXCEPTION")
                for future in done:
                    future.result()
                show(np.concatenate([roster.progress for roster in rosters]).mean())
        finally:
            cancelled.set()
    return [roster.outcome() for roster in rosters]


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[float], Any]]:
    """A function that shows the share done, on a terminal and after the first second only."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda share: None
        return
    from tqdm import tqdm

    layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, delay=1.0, leave=False, miniters=0, bar_format=layout) as bar:
        yield lambda share: bar.update(share - bar.n)


class _Roster:
    """A job's members: who still waits, and what each has done. Its blocks share it."""

    def __init__(self, job: Job) -> None:
        members = len(job.seeds)
        self.job = job
        self.width = job.size.width if job.vmapped else 1
        self.waiting = collections.deque(range(members))
        self.progress = np.zeros(members)
        self.entries: list[list[Any]] = [[] for _ in range(members)]
        self.results: list[Any] = [None] * members

    def take(self, count: int) -> list[int]:
        taken = []
        with contextlib.suppress(IndexError):
            for _ in range(count):
                taken.append(self.waiting.popleft())
        return taken

    def outcome(self) -> Outcome:
        best, epochs, stop, figures = jax.tree.map(lambda *each: np.stack(each), *self.results)
        structure = jax.tree.structure(self.entries[0][0])
        history = [
            np.full((len(epochs), epochs.max() + 1, *leaf.shape[1:]), np.nan)
            for leaf in jax.tree.leaves(self.entries[0][0])
        ]
        for member, pieces in enumerate(self.entries):
            for table, *parts in zip(history, *map(jax.tree.leaves, pieces), strict=True):
                table[member, : epochs[member] + 1] = np.concatenate(parts)
            pieces.clear()
        words = np.array([reason.words for reason in Stop])[stop]
        return Outcome(
            best, epochs.astype(int), words, figures, jax.tree.unflatten(structure, history)
        )


class _Block:
    """The members that one thread is training."""

    def __init__(self, roster: _Roster, device: Any) -> None:
        self.roster, self.job, self.device = roster, roster.job, device
        self.members = np.full(roster.width, _EMPTY)
        self.seconds = np.zeros(roster.width)
        self.segment = 1
        self.code: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.runs: Run

    def drain(self, cancelled: threading.Event) -> None:
        """Train until nobody is left waiting."""
        if cancelled.is_set() or not self.roster.waiting:
            return
        self.task = jax.device_put(jax.tree.map(self._in_precision, self.job.task), self.device)
        while not cancelled.is_set():
            self._refill()
            if np.all(self.members == _EMPTY):
                return
            self._advance()
            self._retire()

    def _in_precision(self, leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        return leaf.astype(self.job.starts.dtype, copy=False) if leaf.dtype.kind == "f" else leaf

    def _call(self, function: Callable[..., Any], *args: Any) -> tuple[Run, Any, float]:
        if function not in self.code:
            self.code[function] = machine.compiled(
                function, self.task, *args, device=self.device, quick=self.job.quick
            )
        began = time.perf_counter()
        runs, entries = jax.tree.map(np.asarray, self.code[function](self.task, *args))
        return runs, entries, time.perf_counter() - began

    def _refill(self) -> None:
        empty = np.flatnonzero(self.members == _EMPTY)
        taken = self.roster.take(len(empty))
        if not taken:
            return
        places = empty[: len(taken)]
        self.members[places], self.seconds[places] = taken, 0.0
        # An empty place computes a copy of a real member, and is marked finished below.
        who = np.where(self.members == _EMPTY, taken[0], self.members)
        runs, entries, _ = self._call(start_block, self.job.starts[who], self.job.seeds[who])
        for place, member in zip(places, taken, strict=True):
            self._log(member, entries, (slice(place, place + 1),))
        if len(empty) < len(who):
            fresh = np.isin(np.arange(len(who)), places)
            runs = jax.tree.map(lambda new, old: np.where(fresh, new.T, old.T).T, runs, self.runs)
        self._stop(runs, self.members == _EMPTY, Stop.EPOCHS)

    def _advance(self) -> None:
        # While others wait, come back for them as soon as half the block has finished.
        spare = (self.roster.width - 1) // 2 if self.roster.waiting else 0
        runs, entries, seconds = self._call(
            advance_block, self.runs, np.int32(self.segment), np.int32(spare)
        )
        gained = runs.epoch - self.runs.epoch
        for place in np.flatnonzero(gained):
            self._log(self.members[place], entries, (slice(gained[place]), place))
        self.seconds += seconds
        if gained.any():
            aim = min(_SEGMENT_SECONDS, self.job.time_limit / 10)
            self.segment = min(max(int(aim * gained.max() / (seconds + 1e-9)), 1), SEGMENT)
        late = (self.seconds > self.job.time_limit) & (runs.stop == Stop.RUNNING)
        self._stop(runs, late, Stop.TIME)

    def _retire(self) -> None:
        runs = self.runs
        for place in np.flatnonzero(self.members != _EMPTY):
            member = self.members[place]
            if runs.stop[place] == Stop.RUNNING:
                self.roster.progress[member] = runs.epoch[place] / self.job.task.epochs
                continue
            result = (runs.best, runs.epoch, runs.stop, runs.state.figures)
            self.roster.results[member] = _copy_of(result, (place,))
            self.roster.progress[member], self.members[place] = 1.0, _EMPTY

    def _stop(self, runs: Run, where: np.ndarray, reason: Stop) -> None:
        self.runs = runs._replace(stop=np.where(where, np.int32(reason), runs.stop))  # type: ignore[arg-type]

    def _log(self, member: int, entries: Any, index: tuple[Any, ...]) -> None:
        self.roster.entries[member].append(_copy_of(entries, index))


def _copy_of(tree: Any, index: tuple[Any, ...]) -> Any:
    """One member's part of a block's arrays; a view would keep the whole block alive."""
    return jax.tree.map(lambda leaf: leaf[index].copy(), tree)
