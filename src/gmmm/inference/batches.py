"""Apply a function to many draws, with one compilation and bounded memory."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import Any

import jax
import numpy as np

from gmmm.inference.compilation import jit_with_cache

BATCH_SIZE = 50
_MAX_BATCH_VALUES = 600_000  # in one intermediate array, so that a batch stays in the CPU's cache
_CORE_COUNT = os.process_cpu_count() or 1


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Compiled JAX code releases the GIL, so threads use every core."""
    with ThreadPoolExecutor(_CORE_COUNT) as pool:
        return list(pool.map(function, items))


@contextmanager
def iterate_in_background(steps: Iterable[object]) -> Iterator[None]:
    """Advance `steps` in a thread, which outlives the context unless that raises.

    Values and errors are discarded.
    """
    has_failed, pool = Event(), ThreadPoolExecutor(1)
    pool.submit(any, (has_failed.is_set() for _ in steps))
    pool.shutdown(wait=False)
    try:
        yield
    except BaseException:
        has_failed.set()
        raise


@partial(jit_with_cache, static_count=2)
def _map_batch(
    function: Callable[..., Any], static: tuple[Hashable, ...], batch: Any, shared: Any
) -> Any:
    return jax.vmap(lambda draw: function(*static, draw, *shared))(batch)


def iterate_batches(
    function: Callable[..., Any],
    draws: Any,
    *shared: Any,
    static: tuple[Hashable, ...] = (),
    batch_size: int = BATCH_SIZE,
) -> Iterator[Any]:
    """`function(*static, draw, *shared)` over the leading axis of `draws`, a batch at a time.

    Pass a module-level function: compiled code is cached by the function's identity. Large `shared`
    arrays make batches smaller than `batch_size`.
    """
    draw_count = len(jax.tree.leaves(draws)[0])
    largest_size = max(map(np.size, jax.tree.leaves(shared)), default=1)
    batch_size = int(np.clip(_MAX_BATCH_VALUES // largest_size, 1, batch_size))
    shared = jax.device_put(shared)

    def apply_batch(start: int) -> Any:
        index = np.minimum(np.arange(start, start + batch_size), draw_count - 1)  # a fixed shape
        result = _map_batch(function, static, jax.tree.map(lambda x: x[index], draws), shared)
        return jax.tree.map(lambda x: np.asarray(x)[: draw_count - start], result)

    with ThreadPoolExecutor(_CORE_COUNT) as pool:
        starts = range(0, draw_count, batch_size)
        yield from pool.map(apply_batch, starts, buffersize=2 * _CORE_COUNT)


def map_draws(
    function: Callable[..., Any],
    draws: Any,
    *shared: Any,
    static: tuple[Hashable, ...] = (),
    axes: int = 1,
) -> Any:
    """The concatenated results of `iterate_batches`, for draws on the first `axes` axes."""
    leading_shape = jax.tree.leaves(draws)[0].shape[:axes]
    draw_count = int(np.prod(leading_shape))
    flat = jax.tree.map(lambda x: x.reshape(draw_count, *x.shape[axes:]), draws)
    batches = list(iterate_batches(function, flat, *shared, static=static))
    return jax.tree.map(
        lambda *x: np.concatenate(x).reshape(*leading_shape, *x[0].shape[1:]), *batches
    )
