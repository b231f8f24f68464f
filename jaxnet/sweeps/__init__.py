"""Grids of runs: the resumable folder, and training its blocks here or on Dask."""

import lazy_loader

# Loaded on first use, so that a Dask scheduler can pass blocks along without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
