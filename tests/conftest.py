import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "JAXNET_DATA" not in os.environ:
        pytest.skip("JAXNET_DATA does not name the folder of public data sets (see docs/data.md)")
    return Path(os.environ["JAXNET_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the commands' compiled code and the experiments' output out of the user's folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAXNET_RESULTS", str(tmp_path_factory.mktemp("results")))
        patch.setenv("MPLBACKEND", "agg")
        yield


@pytest.fixture
def x64():
    """float64 for the pure functions, which follow their caller's precision."""
    with jax.enable_x64(True):
        yield
