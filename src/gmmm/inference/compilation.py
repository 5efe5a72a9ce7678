"""JIT compilation with tuned XLA options. A rerun on the same shapes skips tracing and XLA."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from threading import Lock
from typing import Any

import jax
import psutil
from jax.experimental import serialize_executable

from gmmm.inference.density import TRACING_LOCK
from gmmm.inference.disk_cache import get_or_compute, is_cacheable
from gmmm.inference.single_kernel import fuse_if_small

_MAX_LOADED_EXECUTABLES = 24
_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # A gradient is hundreds of small kernels, for which LLVM's -O2, its expensive passes and XLA's
    # library fusions cost more than they save, at compile time and at run time. Tree reductions
    # are not vectorised, and intra-op parallelism competes with the chains' threads. Optimization
    # barriers are kept until code generation, where they stop a value from being recomputed.
    "cpu": {
        "xla_backend_optimization_level": 1,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_prefer_vector_width": 256,
        "xla_cpu_experimental_ynn_fusion_type": "",
        "xla_disable_hlo_passes": (
            "tree_reduction_rewriter,cpu-parallel-task-assigner,cse_barrier_expander"
        ),
    },
    # Autotuning every matrix product takes longer than a large fit's sampling. The kernels are
    # too small to saturate a GPU, so independent ones are scheduled concurrently.
    "gpu": {
        "xla_gpu_autotune_level": 0,
        "xla_gpu_enable_triton_gemm": False,
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
    },
}


def jit_with_cache(function: Callable[..., Any], static_count: int = 0) -> Callable[..., Any]:
    """`jax.jit` for the outermost call, whose first `static_count` arguments are static.

    Executables are cached by gmmm itself, which leaves the process's JAX configuration unchanged.
    """

    @wraps(function)
    def call_compiled(*arguments: Any) -> Any:
        static, dynamic = arguments[:static_count], arguments[static_count:]
        leaves, structure = jax.tree.flatten(dynamic)
        signature = structure, tuple(map(jax.typeof, leaves)), jax.enable_x64.value
        lock, loaded = _get_executable_slot(function, static, signature)
        with lock:  # threads that need the same executable compile it once
            if not loaded:
                loaded.append(_load_executable(function, static, dynamic))
        return loaded[0](*dynamic)

    return call_compiled


@lru_cache(_MAX_LOADED_EXECUTABLES)
def _get_executable_slot(*key: Hashable) -> tuple[Lock, list[jax.stages.Compiled]]:
    return Lock(), []


def _load_executable(
    function: Callable[..., Any], static: tuple[Hashable, ...], dynamic: tuple[Any, ...]
) -> jax.stages.Compiled:
    # If the user has enabled JAX's cache it is used instead: its executables cannot be serialised.
    has_jax_cache = jax.config.values["jax_compilation_cache_dir"]
    if has_jax_cache or not is_cacheable((function, *static)):
        return _compile(function, static, dynamic)
    compiled = []

    def compile_and_serialize() -> Any:
        compiled.append(_compile(function, static, dynamic))
        return serialize_executable.serialize(compiled[0])

    serialized = get_or_compute(compile_and_serialize, (function, *static), dynamic)
    if compiled:
        return compiled[0]
    binary, in_tree, out_tree = serialized
    return serialize_executable.deserialize_and_load(
        binary, in_tree, out_tree, None, jax.devices()[:1]
    )


def _compile(
    function: Callable[..., Any], static: tuple[Hashable, ...], dynamic: tuple[Any, ...]
) -> jax.stages.Compiled:
    jitted = jax.jit(lambda *arguments: function(*static, *arguments))
    backend = jax.default_backend()
    # A GPU defaults to TF32 products, which keep three significant digits. A CPU's default is
    # float32, and "highest" only selects slower loops.
    with jax.default_matmul_precision("default" if backend == "cpu" else "highest"):
        try:
            with TRACING_LOCK:  # in turn, so that the first function reaches XLA sooner
                lowered = fuse_if_small(jitted, dynamic).lower(*dynamic)
            return lowered.compile(_COMPILER_OPTIONS.get(backend))
        except jax.errors.JaxRuntimeError:  # XLA's options are not a stable interface
            return jitted.lower(*dynamic).compile()
        finally:
            psutil.heap_trim()  # the allocator would keep hundreds of MB that the compiler freed
