"""The decorators that compile hot loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.extending import register_jitable

from klgui.runtime.kernel_cache import KernelCache
from klgui.runtime.kernel_compiler import HelperCompiler, KernelCompiler

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_COMPILE_OPTIONS = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that releases the GIL; `map_parallel` runs it on several cores."""
    compiled = numba.njit(pipeline_class=KernelCompiler, **_COMPILE_OPTIONS)(function)
    with suppress(OSError):  # without its source there is no cache key, so it is compiled on each start
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small helper into the kernels that call it. Python runs it uncompiled."""
    return cast(
        Function, register_jitable(forceinline=True, pipeline_class=HelperCompiler, **_COMPILE_OPTIONS)(function)
    )
