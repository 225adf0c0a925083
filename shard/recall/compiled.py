"""Loops compiled by Numba. On a few hundred rows, NumPy's calls cost more than its work.

Each entry point is compiled once, for the types that it is annotated with, so no call ever waits
for the compiler. Indices are checked unless a function says otherwise.
"""

import contextlib
import fcntl
import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])

Floats = Annotated[NDArray[np.float32], types.float32[::1]]
FloatRows = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Codes = Annotated[NDArray[np.int8], types.int8[:, ::1]]
Bits = Annotated[NDArray[np.uint8], types.uint8[::1]]
Mask = Annotated[NDArray[np.bool_], types.boolean[::1]]
Ints = Annotated[NDArray[np.int32], types.int32[::1]]
IntRows = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Longs = Annotated[NDArray[np.int64], types.int64[::1]]
LongRows = Annotated[NDArray[np.int64], types.int64[:, ::1]]

_BYTES = types.Bytes(types.uint8, 1, "C", readonly=True)
_PLAIN = {int: types.int64, float: types.float64, bool: types.boolean, bytes: _BYTES}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "boundscheck": True}
# Counting references to the arrays that these are passed would cost five times their work.
_INNER_OPTIONS = _OPTIONS | {"forceinline": True, "_nrt": False}
_log = logging.getLogger(__name__)
_uncompiled: list[tuple[Any, tuple[Any, ...]]] = []


def compiled(function: _Function) -> _Function:
    """An entry point, defined after any that it calls. It works once `compile_all` has run."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(map(_type_of, hints.values()))
    # Numba names cached code after the function, and misses changes to the files that it uses.
    function.__qualname__ += f"_{_sources_digest()}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    # Raised where no directory is writable. Each start then compiles anew.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    _uncompiled.append((dispatcher, signature))
    return cast(_Function, dispatcher)


def inner(function: _Function) -> _Function:
    """For compiled functions to call. It can neither make nor return an array."""
    return register_jitable(**_INNER_OPTIONS)(function)


def vectorized(function: _Function) -> _Function:
    """As `inner`, for sums that may be reordered. It must keep its own indices in bounds."""
    options = _INNER_OPTIONS | {"boundscheck": False, "fastmath": {"reassoc", "contract"}}
    return register_jitable(**options)(function)


def compile_all() -> None:
    """Takes some seconds the first time on a machine. After that the code comes from a cache."""
    with open(__file__, "rb") as turn:
        has_turn = False
        while _uncompiled:
            dispatcher, signature = _uncompiled.pop(0)
            try:
                dispatcher.compile(signature)
            except Exception:
                # A power cut can damage the cache, and a full disk refuses it. Neither is needed.
                cached = f"*.{dispatcher.py_func.__qualname__}-*"
                for path in Path(dispatcher.stats.cache_path or "").glob(cached):
                    path.unlink(missing_ok=True)
                dispatcher.compile(signature)
            dispatcher.disable_compile()
            if dispatcher.stats.cache_misses and not has_turn:
                _log.info("compiling the search loops, which takes some seconds")
                # Of shards that start together, one compiles and the others then read its cache.
                fcntl.flock(turn, fcntl.LOCK_EX)
                has_turn = True


def _type_of(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return types.Tuple(tuple(map(_type_of, get_args(hint))))  # type: ignore[no-untyped-call]
    return _PLAIN.get(hint) or hint.__metadata__[0]


@cache
def _sources_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
