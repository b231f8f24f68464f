"""Tables in, as people save them, and CSV out."""

import lazy_loader

# Writing CSV should not have to load pandas and Arrow, which only reading needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
