"""Performance model and functional simulator for Ascend950 matmul kernels."""

import lazy_loader

__version__ = "0.3.0"

# The public names are in __init__.pyi. Each is imported when first used, so that the command
# line starts without numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
