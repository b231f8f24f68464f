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
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxnet.engine import machine
from jaxnet.engine.loop import Best, Run, Task
from jaxnet.engine.segment import CARRY_ON, EMPTY, LONGEST, Segment
from jaxnet.trainers.base import Stop

T = TypeVar("T")

_SEGMENT_SECONDS = 0.1  # long enough to hide Python's share, short enough for a prompt Ctrl-C
_CHEAP_TO_COPY = 2**16  # bytes; a smaller array goes along with each call
_STOP_WORDS = np.array([reason.words for reason in Stop])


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
    rosters = [_Roster(job) for job in jobs]
    blocks = [math.ceil(len(roster.waiting) / roster.width) for roster in rosters]
    lanes = machine.lanes()[: max(min(fitting, sum(blocks)), 1)]
    # Each job gets a thread before any gets two, so that different shapes compile side by side.
    turns = collections.deque(rosters * len(lanes))
    cancelled = threading.Event()

    def work(device: Any, after_segment: Callable[[], Any] = lambda: None) -> None:
        try:
            with machine.full_precision():
                while taken := _take(turns, 1):
                    for _ in _Block.drain(taken[0], device):
                        after_segment()
                        if cancelled.is_set():
                            return
        except BaseException:
            cancelled.set()
            raise

    with (
        machine.single_threaded_blas,
        concurrent.futures.ThreadPoolExecutor(len(lanes), "jaxnet") as pool,
        _progress_bar(rosters) as show,
    ):
        try:
            others = [pool.submit(work, device) for device in lanes[1:]]
            work(lanes[0], show)  # in this thread, since waking another costs a small job dearly
            while concurrent.futures.wait(others, 0.2).not_done:
                show()
            for other in others:
                other.result()
        finally:
            cancelled.set()
    return [roster.outcome() for roster in rosters]


@contextlib.contextmanager
def _progress_bar(rosters: Sequence["_Roster"]) -> Iterator[Callable[[], Any]]:
    """A function that shows the share done, on a terminal and after the first second only."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from tqdm import tqdm

    layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    members = sum(len(roster.job.seeds) for roster in rosters)
    with tqdm(total=members, delay=1.0, leave=False, miniters=0, bar_format=layout) as bar:
        yield lambda: bar.update(min(sum(roster.done for roster in rosters), members) - bar.n)


def _take(waiting: collections.deque[T], count: int) -> list[T]:
    """Up to `count` from the front of a queue that other threads take from too."""
    taken = []
    with contextlib.suppress(IndexError):
        for _ in range(count):
            taken.append(waiting.popleft())
    return taken


class _Roster:
    """A job's members: who still waits, and what each has done. Its blocks share it."""

    def __init__(self, job: Job) -> None:
        members = len(job.seeds)
        self.job = job
        self.width = job.size.width if job.vmapped else 1
        self.waiting = collections.deque(range(members))
        self.done = 0.0  # members, or parts of them, for the progress bar
        self.entries: list[list[np.ndarray]] = [[] for _ in range(members)]
        self.results: list[Any] = [None] * members
        self.segment: Segment

    def outcome(self) -> Outcome:
        results = jax.tree.map(
            lambda like, *each: np.array(each, like.dtype),
            _result(self.segment.like),
            *self.results,
        )
        best, epochs, stop, figures = results
        history = np.full((len(epochs), epochs.max() + 1, self.entries[0][0].shape[1]), np.nan)
        for member, pieces in enumerate(self.entries):
            np.concatenate(pieces, out=history[member, : epochs[member] + 1])
            pieces.clear()
        history = self.segment.entries.unflatten(history)
        return Outcome(best, epochs.astype(int), _STOP_WORDS[stop], figures, history)


def _result(run: Run) -> tuple[Any, ...]:
    return run.best, run.epoch, run.stop, run.state.figures


class _Block:
    """The members that one thread is training."""

    @classmethod
    def drain(cls, roster: _Roster, device: Any) -> Iterator[None]:
        """Train until nobody is left waiting, pausing after each segment."""
        if not (taken := _take(roster.waiting, roster.width)):
            return
        block = cls(roster, device)
        while taken or len(block.empty) < roster.width:
            block.advance(taken)
            yield
            taken = _take(roster.waiting, len(block.empty))

    def __init__(self, roster: _Roster, device: Any) -> None:
        self.roster, self.job = roster, roster.job
        self.task = jax.tree.map(lambda leaf: self._placed(leaf, device), self.job.task)
        self.starts = self.job.starts[[0] * roster.width]
        self.segment = roster.segment = machine.once(
            Segment, self.task, self.starts, device=device, quick=self.job.quick
        )
        self.packed = np.zeros((roster.width, sum(self.segment.runs.sizes)))
        self.runs: Any = self.segment.runs.unflatten(self.packed)  # views of it
        self.members: dict[int, int] = {}  # by place
        self.seconds = np.zeros(roster.width)

    @property
    def empty(self) -> list[int]:
        return [place for place in range(self.roster.width) if place not in self.members]

    def advance(self, newcomers: Sequence[int]) -> None:
        """Put these members in empty places, run one segment, and retire those that finish."""
        roster, job, runs = self.roster, self.job, self.runs
        seeds = np.full(roster.width, CARRY_ON, np.int64)
        seeds[self.empty] = EMPTY if newcomers else CARRY_ON
        for place, member in zip(self.empty, newcomers, strict=False):
            self.members[place], self.seconds[place], runs.epoch[place] = member, 0.0, 0
            self.starts[place], seeds[place] = job.starts[member], job.seeds[member]
        before = runs.epoch.copy()
        history = self._call(seeds, before)

        for place, member in list(self.members.items()):
            gained, carried = int(runs.epoch[place] - before[place]), int(seeds[place] == CARRY_ON)
            roster.entries[member].append(history[carried : gained + 1, place].copy())
            if runs.stop[place] == Stop.RUNNING and self.seconds[place] > job.time_limit:
                runs.stop[place] = Stop.TIME
            if runs.stop[place] == Stop.RUNNING:
                roster.done += gained / job.task.epochs
                continue
            roster.done += 1 - before[place] / max(job.task.epochs, 1)
            roster.results[member] = jax.tree.map(lambda a, p=place: a[p].copy(), _result(runs))
            del self.members[place]

    def _call(self, seeds: np.ndarray, before: np.ndarray) -> np.ndarray:
        segment, aim = self.segment, min(_SEGMENT_SECONDS, self.job.time_limit / 10)
        epochs = min(max(aim / segment.epoch_seconds, 1), LONGEST)
        # While others wait, come back for them as soon as half the block has finished.
        spare = (self.roster.width - 1) // 2 if self.roster.waiting else 0
        began = time.perf_counter()
        self.packed[:], history = segment.code(
            self.task, self.packed, self.starts, seeds, np.array([epochs, spare], np.int32)
        )
        seconds = time.perf_counter() - began + 1e-9
        self.seconds += seconds
        segment.epoch_seconds = seconds / max((self.runs.epoch - before).max(), 1)
        return np.asarray(history)

    def _placed(self, leaf: Any, device: Any) -> Any:
        leaf = np.asarray(leaf)
        if leaf.dtype.kind == "f":
            leaf = leaf.astype(self.job.starts.dtype, copy=False)
        return jax.device_put(leaf, device) if leaf.nbytes > _CHEAP_TO_COPY else leaf
