import atexit
import os
import tempfile
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")

# Compiling is most of the suite's time, so all its processes compile quickly and share the results.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _compiled = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(_compiled.cleanup)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _compiled.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    if jax.__version_info__ < (0, 11):
        os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "JAXNET_DATA" not in os.environ:
        pytest.skip("JAXNET_DATA does not name the folder of public data sets (see docs/data.md)")
    return Path(os.environ["JAXNET_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the experiments' output out of results/, and plots off the screen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXNET_RESULTS", str(tmp_path_factory.mktemp("results")))
        patch.setenv("MPLBACKEND", "agg")
        yield


@pytest.fixture
def x64():
    """float64 for the pure functions, which follow their caller's precision."""
    with jax.enable_x64(True):
        yield
