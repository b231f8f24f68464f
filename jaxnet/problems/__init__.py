"""Data sets that are generated, not read."""

from jaxnet.problems import graduation

__all__ = ["graduation"]
