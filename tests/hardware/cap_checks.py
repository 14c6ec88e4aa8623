"""Memory and compute caps, with a tenant that calls the driver directly."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from container import Process, caps, start_container
from machine import Machine, Result

CAP_MIB = 3000
# davit-node reports a tenant whose real use is this far over its cap.
TOLERANCE_MIB = 128
SHARE_TOLERANCE = 10


def expect_count(result: Result, name: str, counted: int, real: int, is_resident: bool = True) -> None:
    holds = real <= counted + TOLERANCE_MIB and (not is_resident or counted <= real + TOLERANCE_MIB)
    result.expect(holds, f"{name}: counted {counted} MiB, NVML {real}")


def memory_cap(machine: Machine, result: Result) -> None:
    uuid = machine.idle_gpu()["uuid"]
    ways = ["plain", "pitched", "managed", "async", "pool", "virtual", "array", "array3d", "mipmap", "graph"]
    words = ["info", "pause"]
    for way in ways:
        words += [f"{way}=200", "info", "pause", "free"]
    words += ["code=300", "info", "pause"]
    before = machine.used_mib(uuid)
    with start_container(machine, uuid, ["/gpu-load", *words, f"plain={CAP_MIB}"], caps(CAP_MIB)) as tenant:
        for way in ["context", *ways, "code"]:
            tenant.until("paused")
            counted = CAP_MIB - int(tenant.transcript[-2].split()[0])
            # Managed memory comes to the GPU only when a kernel touches it.
            expect_count(result, way, counted, machine.used_mib(uuid) - before, way != "managed")
            tenant.resume()
        tenant.finish()
    errors = [line for line in tenant.transcript if "error" in line]
    result.expect(errors == [f"plain={CAP_MIB}: error 2"], f"refused: {errors}")


def capped_smi(machine: Machine, result: Result) -> None:
    uuid = machine.idle_gpu()["uuid"]
    for flags, shown in (
        (["--query-gpu=memory.total", "--format=csv,noheader,nounits"], r"^(\d+)$"),
        (["-q", "-x"], r"<total>(\d+) MiB"),
    ):
        with start_container(machine, uuid, ["nvidia-smi", *flags], caps(CAP_MIB)) as smi:
            total = re.findall(shown, smi.finish(), re.MULTILINE)[:1]
        result.expect(total == [str(CAP_MIB)], f"nvidia-smi {flags[0]} shows {total} MiB under a cap of {CAP_MIB}")


def compute_cap(machine: Machine, result: Result) -> None:
    uuid = machine.idle_gpu()["uuid"]

    for percent, microseconds in (30, 200), (60, 20000):
        with start_container(machine, uuid, ["/gpu-load", f"busy={microseconds}"], caps(percent=percent)) as tenant:
            share = float(tenant.until("busy").rstrip("%"))
        text = f"kernels of {microseconds} us under a cap of {percent}%: {share}%"
        result.expect(abs(share - percent) <= SHARE_TOLERANCE, text)


def coupled_ranks(machine: Machine, result: Result) -> None:
    """Two ranks whose kernels wait for each other, as a collective's do. One comes a second late, once."""
    uuid = machine.idle_gpu()["uuid"]
    # The driver can pin only memory that no disk is behind.
    meeting = tempfile.TemporaryDirectory(dir="/dev/shm")

    def start(rank: int) -> Process:
        return start_container(
            machine, uuid, ["/gpu-load", f"rank={rank}"], caps(percent=30), {"/tmp": Path(meeting.name)}
        )

    with meeting, start(0) as one, start(1) as other:
        longest = max(int(rank.until("longest step").split()[0]) for rank in (one, other))
    result.expect(longest < 1000, f"under a cap of 30%, the longest step after the late one took {longest} ms")
