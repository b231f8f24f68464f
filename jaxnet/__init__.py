"""Small neural networks in JAX: second-order trainers, many seeds at once, honest error bars."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so `--help` needs no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
