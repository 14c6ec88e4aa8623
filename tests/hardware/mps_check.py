"""An MPS client in a container with a /dev/shm of its own, mounted as the agent does it."""

from __future__ import annotations

import os
import re
import shutil

from container import Process, start_container, unshare
from machine import LeftOut, Machine, Result

CONTROL = "nvidia-cuda-mps-control"
LIMIT_MIB = 2000


def mps(machine: Machine, result: Result) -> None:
    """The daemon is private to the check, and the GPU stays in its compute mode."""
    if not shutil.which(CONTROL):
        raise LeftOut(f"{CONTROL} is not installed")
    if os.geteuid():
        raise LeftOut("it needs root")
    uuid = machine.idle_gpu()["uuid"]
    pipe, shm, preload = (machine.work / name for name in ("pipe", "shm", "preload"))
    pipe.mkdir()
    shm.mkdir()
    preload.write_text("/mps/libdavit-limit.so\n")
    # The pipe gets a short name, as a socket's path has only 108 bytes.
    script = 'mount --bind "$0" /dev/shm; mount --bind "$1" /mnt; '
    script += f"{CONTROL} -d; echo started; read -r _; echo quit | {CONTROL}"
    daemon_env = {
        "CUDA_VISIBLE_DEVICES": uuid,
        "CUDA_MPS_PIPE_DIRECTORY": "/mnt",
        "CUDA_MPS_LOG_DIRECTORY": "/mnt",
        "PATH": f"{os.environ['PATH']}:/usr/sbin",
    }
    client_env = {
        "CUDA_MPS_PIPE_DIRECTORY": "/mps/pipe",
        "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "25",
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": f"0={LIMIT_MIB}M",
    }
    library = machine.libraries / "davit/libdavit-limit.so"
    volumes = {"/mps/pipe": pipe, "/mps/shm": shm, "/mps/libdavit-limit.so": library, "/etc/ld.so.preload": preload}
    command = ["/gpu-load", "plain=100", f"plain={LIMIT_MIB}", "info"]
    namespaces = unshare(machine, "--pid", "--fork", "--kill-child", "--mount-proc")
    with Process(machine, [*namespaces, "sh", "-ec", script, shm, pipe], daemon_env) as daemon:
        daemon.until("started")
        with start_container(machine, uuid, command, client_env, volumes) as client:
            output = client.finish()
        refused = re.findall(r"(\S+): error 2", output)
        result.expect(refused == [f"plain={LIMIT_MIB}"], f"a client limited to {LIMIT_MIB} MiB and 25%:\n{output}")
        result.note(f"the server's /dev/shm holds {sorted(os.listdir(shm))}")
        daemon.resume()
        daemon.finish()
