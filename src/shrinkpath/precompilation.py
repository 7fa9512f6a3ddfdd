"""Compiling ahead of the first fit."""

import importlib
import pkgutil

from shrinkpath import kernels
from shrinkpath.kernels.compile import LOADERS


def precompile() -> None:
    """Compile every kernel into Numba's cache, so that no later fit on this kind of processor waits for one."""
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
    for load in LOADERS:
        load()
