"""Array types. The ranked ones fix the number of axes, which docstrings name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
type DateArray = NDArray[np.datetime64]
type TextArray = NDArray[Any]  # StringDType, which NumPy's stubs do not infer from "T"

type FloatScalar = float | np.floating

# NumPy on the host and a tracer under jit. A union does not work: NumPy's stubs infer
# `ndarray * jax.Array` as an ndarray, although JAX evaluates it.
type TraceableArray = Any

type FloatVector = np.ndarray[tuple[int], np.dtype[np.floating]]
type IntVector = np.ndarray[tuple[int], np.dtype[np.integer]]
type BoolVector = np.ndarray[tuple[int], np.dtype[np.bool_]]
type FloatMatrix = np.ndarray[tuple[int, int], np.dtype[np.floating]]
type IntMatrix = np.ndarray[tuple[int, int], np.dtype[np.integer]]
type BoolMatrix = np.ndarray[tuple[int, int], np.dtype[np.bool_]]
