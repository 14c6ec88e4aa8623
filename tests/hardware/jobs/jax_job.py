"""JAX under caps."""

from __future__ import annotations

import ctypes

import jax
import job
from jax import numpy as jnp


def mark(name: str) -> None:
    """JAX does not show what cuMemGetInfo says."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    job.mark(name, (free.value, total.value))


def memory() -> None:
    device = jax.devices("gpu")[0]
    matrix = jnp.ones((1024, 1024))
    slope = float(jax.jit(jax.grad(lambda x: (x @ x).sum()))(matrix)[0, 0])
    job.expect(slope == 2048, f"JAX {jax.__version__} gave a gradient of {slope}, where 2048 is right")
    limit = device.memory_stats()["bytes_limit"] // job.MIB
    job.expect(limit < job.CAP_MIB, f"it sized its pool to {limit} MiB")
    mark("after a gradient")
    try:
        jnp.zeros((job.CAP_MIB, job.MIB), jnp.uint8).block_until_ready()
        job.expect(False, "an array as large as the cap was granted")
    except (ValueError, RuntimeError) as error:
        job.expect("RESOURCE_EXHAUSTED" in str(error), f"an array as large as the cap: {str(error)[:60]}")
    mark("after a refusal")


def speed() -> None:
    matrices = [jnp.zeros((8192, 8192), device=jax.devices("gpu")[0])]
    square = jax.jit(lambda x: x @ x)
    job.report_speed(
        "matrix products", lambda: matrices.append(square(matrices.pop())), lambda: matrices[0].block_until_ready()
    )


job.main({"memory": memory, "speed": speed})
