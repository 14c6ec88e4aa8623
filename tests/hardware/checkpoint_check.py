"""Whether the driver can park a process's GPU state in host memory and restore it, and how long that takes."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import time

from container import JOBS
from machine import Failed, LeftOut, Machine, Result

NOT_SUPPORTED = 801


def checkpoint(machine: Machine, result: Result) -> None:
    uuid = machine.idle_gpu()["uuid"]
    driver = ctypes.CDLL("libcuda.so.1")
    if not hasattr(driver, "cuCheckpointProcessLock"):
        raise LeftOut("the driver has no cuCheckpointProcessLock; it came with 570")
    machine.time_left(0)
    before = machine.used_mib(uuid)
    # Killing a restored process is reported to hang a host. So the job ends by itself when its input closes, and in
    # a session of its own no Ctrl-C reaches it.
    with subprocess.Popen(
        [sys.executable, "-uB", JOBS / "parked_job.py"],
        env={**machine.env, "CUDA_VISIBLE_DEVICES": uuid},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        assert job.stdout
        if job.stdout.readline() != "ready\n":
            raise Failed("the job could not use the GPU")
        result.note(f"running: {machine.used_mib(uuid) - before} MiB on the GPU")

        def step(name: str) -> bool:
            arguments = ctypes.create_string_buffer(256)  # all zero, for the defaults
            start = time.monotonic()
            status = driver[f"cuCheckpointProcess{name}"](job.pid, arguments)
            took = f"{name}: status {status} after {1000 * (time.monotonic() - start):.0f} ms"
            result.expect(status in (0, NOT_SUPPORTED), f"{took}, {machine.used_mib(uuid) - before} MiB on the GPU")
            return bool(status == 0)

        is_usable = True
        if driver.cuInit(0) == 0 and step("Lock"):
            is_usable = (not step("Checkpoint") or step("Restore")) and step("Unlock")
        verdict = job.communicate("verify\n" if is_usable else "")[0].strip()
        result.expect(verdict == "intact", f"the job's memory is {verdict or 'out of reach'}")
