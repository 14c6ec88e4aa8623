"""PyTorch, JAX and CuPy in capped containers. The jobs are in jobs/."""

from __future__ import annotations

import importlib.util
import json
import sys
from typing import Any, Mapping

from cap_checks import SHARE_TOLERANCE, TOLERANCE_MIB, expect_count
from container import JOBS, Process, caps, start_container
from machine import MIB, Failed, LeftOut, Machine, Result


class Framework:
    def __init__(self, machine: Machine, result: Result, module: str) -> None:
        if not importlib.util.find_spec(module):
            raise LeftOut(f"{module} is not installed")
        self.machine, self.result, self.module = machine, result, module
        gpu = machine.idle_gpu()
        self.uuid = gpu["uuid"]
        self.cap_mib = min(8192, (gpu["memory_bytes"] or 16384 * MIB) // MIB * 3 // 4)

    def start(self, job: str, env: Mapping[str, str]) -> Process:
        command = [sys.executable, "-uB", JOBS / f"{self.module}_job.py", job]
        return start_container(self.machine, self.uuid, command, env)

    def run(self, title: str, job: str, env: Mapping[str, str]) -> dict[str, Any]:
        """Runs a job, holding the count against NVML's at each of its marks. Returns the figures that it reported."""
        self.result.note(f"{title}:")
        figures = {}
        before = self.machine.used_mib(self.uuid)
        try:
            with self.start(job, env) as process:
                while (message := json.loads(process.until("job"))) != "done":
                    if "mark" in message:
                        real = self.machine.used_mib(self.uuid) - before
                        expect_count(self.result, f"  {message['mark']}", message["counted"], real)
                        if real > self.cap_mib + TOLERANCE_MIB:
                            self.result.expect(False, f"  that is over the cap of {self.cap_mib} MiB")
                        process.resume()
                    elif "holds" in message:
                        self.result.expect(message["holds"], f"  {message['text']}")
                    else:
                        figures.update(message)
                process.finish()
        except Failed as error:
            self.result.expect(False, str(error))
        return figures

    def check_memory(self, title: str, job: str, **env: str) -> None:
        self.run(title, job, {**caps(self.cap_mib), "CAP_MIB": str(self.cap_mib), **env})

    def expect_share(self, name: str, speed: float, free_speed: float, percent: int) -> None:
        share = 100 * speed / free_speed
        text = f"  {name}: {share:.0f}% of the speed with no cap, under a cap of {percent}%"
        self.result.expect(abs(share - percent) <= SHARE_TOLERANCE, text)

    def check_compute(self) -> dict[str, float]:
        """Returns the speeds with no cap."""
        free = self.run("with no cap", "speed", {})
        capped = self.run("with a compute cap", "speed", caps(percent=30))
        for name in free.keys() & capped.keys():
            self.expect_share(name, capped[name], free[name], 30)
        return free


def pytorch_memory(machine: Machine, result: Result) -> None:
    torch = Framework(machine, result, "torch")
    torch.check_memory("the caching allocator", "all")
    torch.check_memory("expandable segments", "allocator", PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    torch.check_memory(
        "cudaMallocAsync", "allocator", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync", CUDA_DEVICE_SM_LIMIT="90"
    )


def pytorch_compute(machine: Machine, result: Result) -> None:
    torch = Framework(machine, result, "torch")
    free = torch.check_compute()
    result.note("two tenants at once:")
    with torch.start("on_cue", caps(percent=20)) as one, torch.start("on_cue", caps(percent=60)) as other:
        for tenant in one, other:
            tenant.until("ready")
        for tenant in one, other:
            tenant.resume()
        for percent, tenant in (20, one), (60, other):
            for name, speed in json.loads(tenant.until("job")).items():
                torch.expect_share(name, speed, free[name], percent)


def jax(machine: Machine, result: Result) -> None:
    framework = Framework(machine, result, "jax")
    framework.check_memory("the preallocating allocator", "memory")
    framework.check_memory("cudaMallocAsync", "memory", XLA_PYTHON_CLIENT_ALLOCATOR="cuda_async")
    framework.check_compute()


def cupy(machine: Machine, result: Result) -> None:
    framework = Framework(machine, result, "cupy")
    framework.check_memory("the memory pool", "pool")
    framework.check_memory("cudaMallocAsync", "stream_ordered")
    framework.check_compute()
