"""What the machine offers the runner: precision, threads, devices, memory and compiled code."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import joblib
import numpy as np
import psutil
import scipy.linalg  # noqa: F401  JAX's LAPACK; it must be loaded for its threads to be limited
import threadpoolctl

from jaxnet.core.curvature import prefers_dual

T = TypeVar("T")

# A compiled loop holds megabytes and hundreds of memory maps, of which Linux allows 65,530.
_COMPILED_KEPT = 48
# In jaxlib 0.10 the older emitters halve the time to compile, and double that of a tanh.
_QUICK: dict[str, Any] = (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)
_SURE_TO_FIT = 2**26  # bytes; asking the system would take longer than a small job


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Allow float64, and keep a GPU from rounding float32 products. It holds in this thread.

    It also lifts a caller's debugging aids: here NaN is a value, and the loop must be compiled.
    """
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
    ):
        yield


class _SingleThreadedBlas:
    """Holds BLAS to one thread, which would otherwise fight the runner's own and change bits.

    The limit is process-wide, so the first caller in sets it and the last one out lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    @functools.cached_property
    def _pools(self) -> threadpoolctl.ThreadpoolController:
        return threadpoolctl.ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._limit = self._pools.limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


@functools.cache
def lanes() -> list[Any]:
    """The device of each worker thread: every device, and on a CPU every core."""
    devices = jax.local_devices()
    count = max(len(devices), joblib.cpu_count()) if devices[0].platform == "cpu" else len(devices)
    return [devices[lane % len(devices)] for lane in range(count)]


class Size(NamedTuple):
    """The dimensions of a training problem that decide its time and memory."""

    errors: int
    weights: int
    second_order: bool
    held_jacobian: int = 0  # rows of J that the objective forms at once, if it forms J at all

    @property
    def bytes(self) -> int:
        """Roughly the working memory of one member, in float64."""
        floats = 24 * self.weights + 8 * self.errors
        if self.second_order and prefers_dual(self.errors, self.weights):
            floats += 4 * self.errors * (self.weights + self.errors)
        elif self.second_order:
            floats += 5 * self.weights**2 + 3 * self.held_jacobian * self.weights
        return 8 * floats

    @property
    def width(self) -> int:
        """Members in a vmapped block. It ignores how many there are, so that bits cannot vary."""
        work = self.errors * self.weights * (self.weights if self.second_order else 8)
        if lanes()[0].platform == "cpu":
            # Batching only shares the fixed cost of XLA's operations, so it helps tiny problems.
            return int(np.clip(2**20 // work, 1, 16))
        return int(np.clip(min(2**34 // work, 2**31 // self.bytes), 1, 256))

    def blocks_that_fit(self, members: int) -> int:
        """How many blocks memory allows at once. Refuses a job that allows none."""
        results, block = 32 * members * self.weights, self.width * self.bytes
        if results + len(lanes()) * block <= _SURE_TO_FIT:
            return len(lanes())
        stats = lanes()[0].memory_stats() or {}
        free = stats.get("bytes_limit") or psutil.virtual_memory().available
        if results + block <= free:
            return (free - results) // block
        lighter = results + self._replace(second_order=False).bytes
        advice = (
            f"gdx or an optax optimiser would need {_gigabytes(lighter)}"
            if self.second_order and lighter <= free
            else "use a smaller model or fewer seeds"
        )
        raise MemoryError(
            f"training {self.weights:,} weights on {self.errors:,} errors from {members:,} seeds "
            f"would need about {_gigabytes(results + block)}, and {_gigabytes(free)} is free; "
            f"{advice}"
        )


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.2f} GB"


def compiled(function: Callable[..., Any], *args: Any, quick: bool = False) -> Callable[..., Any]:
    """`function`, compiled for arguments like these, once."""
    return once(compile_anew, *args, function=function, quick=quick)


def compile_anew(*args: Any, function: Callable[..., Any], quick: bool) -> Callable[..., Any]:
    """`quick` is for code that will take longer to compile than to run."""
    # JAX keeps its caches for as long as the function lives, so it gets a disposable one.
    return jax.jit(functools.partial(function)).lower(*args).compile(_QUICK if quick else None)


def fingerprint(function: Callable[..., Any], *args: Any) -> str:
    """A digest of what a function computes now, with the globals and closures that it reads."""
    program = jax.jit(functools.partial(function), keep_unused=True).lower(*args).as_text()
    return hashlib.sha256(program.encode()).hexdigest()


def once(build: Callable[..., T], *args: Any, **settings: Hashable) -> T:
    """The result of `build` for arrays of these shapes, however many threads ask at a time."""
    leaves, structure = jax.tree.flatten(args)
    with _lookup_lock:
        slot = _slot(build, structure, *map(jax.typeof, leaves), *settings.items())
    with slot.lock:
        if slot.built is None:
            slot.built = build(*args, **settings)
        return slot.built


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.built: Any = None


_lookup_lock = threading.Lock()


@functools.lru_cache(_COMPILED_KEPT)
def _slot(*key: Hashable) -> _Slot:
    return _Slot()
