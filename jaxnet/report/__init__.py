"""Self-contained HTML reports, and their plots as functions that take a matplotlib `ax`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
