"""CuPy under caps."""

from __future__ import annotations

import cupy
import job


def mark(name: str) -> None:
    cupy.cuda.runtime.deviceSynchronize()
    job.mark(name, cupy.cuda.runtime.memGetInfo())


def pool() -> None:
    matrix = cupy.eye(1024) * 2
    trace = round(float(cupy.trace(cupy.linalg.inv(matrix) @ cupy.fft.ifft(cupy.fft.fft(matrix)).real)))
    job.expect(trace == 1024, f"CuPy {cupy.__version__} gave a trace of {trace}, where 1024 is right")
    mark("after cuSOLVER, cuFFT and NVRTC")
    blocks = job.fill(cupy.cuda.alloc, cupy.cuda.memory.OutOfMemoryError)
    mark("full")
    blocks.clear()


def stream_ordered() -> None:
    cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
    pool()


def speed() -> None:
    matrix = cupy.zeros((4096, 4096), cupy.float32)
    job.report_speed("matrix products", lambda: matrix @ matrix, cupy.cuda.runtime.deviceSynchronize)


job.main({"pool": pool, "stream_ordered": stream_ordered, "speed": speed})
