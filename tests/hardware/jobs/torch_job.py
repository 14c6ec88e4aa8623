"""PyTorch under caps."""

from __future__ import annotations

import ctypes
import threading

import job
import torch
from torch import nn


def mark(name: str) -> None:
    torch.cuda.synchronize()
    job.mark(name, torch.cuda.mem_get_info())


class Model(nn.Module):
    """Convolution, attention and FFT, so that cuDNN, cuBLAS and cuFFT all load their kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 64, 3, 2), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 256, 4, 4))
        self.encoder = nn.TransformerEncoderLayer(256, 4, batch_first=True)
        self.head = nn.Linear(129, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(self.stem(images).flatten(2).transpose(1, 2))
        return self.head(torch.fft.rfft(tokens.mean(1).float()).abs())


def train() -> None:
    torch.manual_seed(0)
    model = Model().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    images, labels = torch.randn(32, 3, 128, 128, device="cuda"), torch.randint(10, (32,), device="cuda")
    losses = []
    for step in range(20):
        with torch.autocast("cuda", enabled=step % 2 == 1):
            loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    job.expect(losses[-1] < losses[0], f"training took the loss from {losses[0]:.2f} to {losses[-1]:.2f}")
    mark("after training")


def replay_graph() -> None:
    source = torch.ones(128 * job.MIB, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = (source * 2 + 1).mean()
    source.fill_(2)
    graph.replay()
    job.expect(total.item() == 5, f"a captured graph gave {total.item()}, where 5 is right")
    mark("with a graph")


def fork_loaders() -> None:
    """Workers are forked while another thread asks NVML for memory, and each of them asks too."""
    nvml, device, stop = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), threading.Event()
    nvml.nvmlInit_v2()
    nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))

    def ask(*_: object) -> None:
        nvml.nvmlDeviceGetMemoryInfo(device, (ctypes.c_uint64 * 3)())

    def poll() -> None:
        while not stop.is_set():
            ask()

    threading.Thread(target=poll, daemon=True).start()
    loader = torch.utils.data.DataLoader(
        range(64), 4, num_workers=8, multiprocessing_context="fork", pin_memory=True, worker_init_fn=ask, timeout=20
    )
    total = sum(batch.cuda().sum().item() for _ in range(10) for batch in loader)
    stop.set()
    job.expect(total == 10 * sum(range(64)), "80 forked data loaders gave their batches")


def all_reduce() -> None:
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    values = torch.ones(job.MIB, device="cuda")
    torch.distributed.all_reduce(values)
    mark("with NCCL")
    torch.distributed.destroy_process_group()


def fill() -> None:
    blocks = job.fill(lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"), torch.cuda.OutOfMemoryError)
    mark("full")
    blocks.clear()
    torch.cuda.empty_cache()
    mark("emptied")


def allocator() -> None:
    total = torch.cuda.get_device_properties(0).total_memory // job.MIB
    job.expect(total == job.CAP_MIB, f"PyTorch {torch.__version__} sees a GPU of {total} MiB")
    mark("at the start")
    train()
    replay_graph()
    fill()


def everything() -> None:
    allocator()
    all_reduce()
    fork_loaders()


def speed() -> None:
    # Zeros keep the GPU under its power limit, so that its clock is the same with and without a cap.
    matrix = torch.zeros(4096, 4096, device="cuda")
    job.report_speed("matrix products", lambda: matrix @ matrix, torch.cuda.synchronize)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(4):
            torch.mm(matrix, matrix)
    job.report_speed("graph replays", graph.replay, torch.cuda.synchronize)


def speed_on_cue() -> None:
    """Beside another tenant, which starts at the same moment."""
    matrix = torch.zeros(4096, 4096, device="cuda")
    torch.mm(matrix, matrix)
    input("ready\n")
    job.report_speed("matrix products", lambda: matrix @ matrix, torch.cuda.synchronize)


job.main({"on_cue": speed_on_cue, "all": everything, "allocator": allocator, "speed": speed})
