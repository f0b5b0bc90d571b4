"""Hold BLAS to one thread: on our narrow arrays more are slower, and change the rounding."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

CONTROLS = (  # to get and to set the count: in NumPy's wheels, other OpenBLAS builds, and MKL
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)
_lock = threading.Lock()
_counts_before: list[int] = []


@cache
def controls() -> tuple[Any, Any]:
    """A library's symbols include those of the libraries that it links."""
    numpy = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    for getter, setter in CONTROLS:
        if hasattr(numpy, getter):
            return numpy[getter], numpy[setter]
    return lambda: 1, lambda count: None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The caller's own count returns once the last of any nested or parallel blocks ends."""
    get_count, set_count = controls()
    with _lock:
        _counts_before.append(get_count())
        set_count(1)
    try:
        yield
    finally:
        with _lock:
            set_count(_counts_before.pop())
