"""Load the libraries cheaply. For most commands that costs more than the work itself."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def load_libraries() -> None:
    # Importing makes many objects and no garbage, and at exit the memory goes back anyway.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
    with _one_blas_thread(), _without_pandas():
        import pyarrow as pa

        pa.array([0])


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """pyarrow imports numpy, which starts a spinning thread on each core."""
    given = _BLAS_THREADS in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    try:
        yield
    finally:
        if not given:
            del os.environ[_BLAS_THREADS]  # or the operator's own commands would inherit it


@contextmanager
def _without_pandas() -> Iterator[None]:
    """pyarrow imports pandas to make its first array. Failing that, it waits until it needs it."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, _path: object, _target: object = None, /) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
