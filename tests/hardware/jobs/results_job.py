"""Prints a digest of each result that a framework computes on the GPU, and the libraries that it loaded."""

from __future__ import annotations

import hashlib
import json
import sys
import tempfile
from typing import Any


def torch_results() -> dict[str, Any]:
    import torch
    from torch import distributed
    from torch.nn import functional

    torch.manual_seed(1)
    torch.backends.cudnn.deterministic = True
    results = {}
    for kind in torch.float32, torch.float16:
        square = torch.randn(1024, 1024, device="cuda", dtype=kind)
        pictures = torch.randn(8, 32, 64, 64, device="cuda", dtype=kind)
        results[f"matmul {kind}"] = square @ square.T
        results[f"convolution {kind}"] = functional.conv2d(pictures, pictures[:, :, :3, :3])
        results[f"attention {kind}"] = functional.scaled_dot_product_attention(pictures, pictures, pictures)
    square = square.float()
    results["FFT"] = torch.fft.fft2(square)
    results["solve"] = torch.linalg.solve(square, square.T)
    results["sparse matmul"] = torch.sparse.mm(torch.eye(1024, device="cuda").to_sparse_csr(), square)
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("nccl", init_method=f"file://{folder}/ranks", rank=0, world_size=1)
        # With one rank, a plain sum launches no kernel.
        distributed.all_reduce(square, op=distributed._make_nccl_premul_sum(3.0))
        results["NCCL"] = square.cpu()
        distributed.destroy_process_group()
    return {name: value.cpu().numpy() for name, value in results.items()}


def cupy_results() -> dict[str, Any]:
    import cupy

    square = cupy.random.RandomState(1).randn(1024, 1024, dtype=cupy.float32)
    results = {"random": square, "matmul": square @ square.T, "FFT": cupy.fft.fft2(square), "sort": cupy.sort(square)}
    return {name: value.get() for name, value in results.items()}


def jax_results() -> dict[str, Any]:
    import jax

    with jax.default_device(jax.devices("gpu")[0]):
        square = jax.random.normal(jax.random.PRNGKey(1), (1024, 1024))
        results = {"matmul": square @ square.T, "FFT": jax.numpy.fft.fft2(square), "QR": jax.numpy.linalg.qr(square)[0]}
        return dict(jax.device_get(results))


if __name__ == "__main__":
    computed = {"torch": torch_results, "cupy": cupy_results, "jax": jax_results}[sys.argv[1]]()
    digests = {name: hashlib.sha256(value.tobytes()).hexdigest() for name, value in computed.items()}
    with open("/proc/self/maps") as maps:
        mapped = {line.split(maxsplit=5)[-1].strip() for line in maps if ".so" in line and "(deleted)" not in line}
    print("\n" + json.dumps({"digests": digests, "libraries": sorted(mapped)}))
