"""How a job in a container reports to the check on the host."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Callable, Mapping

MIB = 1 << 20
CAP_MIB = int(os.environ.get("CAP_MIB", "0"))


def say(message: object) -> None:
    print("\njob", json.dumps(message), flush=True)


def expect(holds: bool, text: str) -> None:
    say({"holds": bool(holds), "text": text})


def mark(name: str, free_and_total: tuple[int, int]) -> None:
    """Gives the capped count, and waits while the host reads NVML's."""
    free, total = free_and_total
    say({"mark": name, "counted": (total - free) // MIB})
    sys.stdin.readline()


def fill(allocate: Callable[[int], object], refusal: type[Exception]) -> list[object]:
    """Takes memory in ever smaller blocks until the cap refuses. Without a cap it stops at twice the cap's size."""
    blocks, taken = [], 0
    for mib in 512, 32:
        try:
            while taken < 2 * CAP_MIB:
                blocks.append(allocate(mib * MIB))
                taken += mib
        except refusal:
            continue
    expect(CAP_MIB / 2 < taken < CAP_MIB, f"it was refused after {taken} MiB, under a cap of {CAP_MIB}")
    return blocks


def report_speed(name: str, step: Callable[[], object], wait: Callable[[], object]) -> None:
    """Steps a second, after a second of warming up."""
    for seconds in 1, 3:
        start, count = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            for _ in range(10):
                step()
            wait()
            count += 10
    say({name: count / (time.monotonic() - start)})


def main(jobs: Mapping[str, Callable[[], None]]) -> None:
    jobs[sys.argv[1]]()
    with open("/proc/self/maps") as maps:
        drivers = {line.split()[-1] for line in maps if "/libcuda.so" in line}
    if not drivers or any("davit" not in path for path in drivers):
        expect(False, f"the driver is not the one that davit mounted: {drivers}")
    say("done")
