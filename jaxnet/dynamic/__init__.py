"""Networks with memory, on arrays. `jaxnet.fit_narx` is the way in for measured series."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
