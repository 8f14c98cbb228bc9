"""The decorator of every numba kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, free of the GIL, and cache the code where a folder is writable."""
    try:
        compiled = numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # numba found nowhere to write
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)
