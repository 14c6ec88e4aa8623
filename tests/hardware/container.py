"""Containers without an engine: a mount namespace, and davit's prestart hook as `docker run --gpus` calls it."""

from __future__ import annotations

import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Mapping, Sequence

from machine import Failed, LeftOut, Machine

JOBS = Path(__file__).resolve().parent / "jobs"
LIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")


def unshare(machine: Machine, *kinds: str) -> list[str]:
    """The start of a command that runs as root in new namespaces."""
    command = ["unshare", "--mount", *kinds, *(["--user", "--map-root-user"] if os.geteuid() else [])]
    try:
        machine.run([*command, "true"])
    except Failed as error:
        raise LeftOut(f"this user can make no namespace: {error}") from error
    return command


def make_bare_image(machine: Machine, root: Path, programs: Sequence[Path]) -> None:
    """An image of the C library and these programs, with nothing of NVIDIA's."""
    linked = [Path(word) for word in machine.run(["ldd", programs[0]]).split() if word.startswith("/")]
    folder = next(path.parent for path in linked if path.name == "libc.so.6")
    for path in [*linked, *(folder / name for name in LIBC)]:
        copy = root / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for name in ("dev", "proc", "sys", "etc", "tmp"):
        (root / name).mkdir()
    for program in programs:
        shutil.copy(program, root)


def make_python_image(root: Path) -> list[Path]:
    """An image of the host's Python and its packages. Returns the folders that must be its read-only volumes."""
    for name in ("dev", "proc", "sys", "etc", "tmp"):
        (root / name).mkdir()
    for name in ("passwd", "group", "ld.so.conf", "ld.so.cache"):
        if Path("/etc", name).exists():
            shutil.copy(Path("/etc", name), root / "etc")
    folders = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.conf.d", sys.prefix, sys.base_prefix]
    volumes: list[Path] = []
    for path in sorted(Path(folder) for folder in [*folders, *sys.path] if os.path.isdir(folder)):
        if any(above in (path, *path.parents) for above in volumes):
            continue
        if path.is_symlink() and path.parent == Path("/"):
            (root / path.name).symlink_to(os.readlink(path))
        else:
            volumes.append(path)
    return volumes


class Process:
    """A child that is read line by line, and is killed with its descendants at the end of a `with`."""

    def __init__(self, machine: Machine, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        self.machine = machine
        self.transcript: list[str] = []
        self._unread = b""
        self._child = subprocess.Popen(
            [str(word) for word in command],
            env={**machine.env, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        if self._child.returncode is None:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.communicate()

    def resume(self) -> None:
        assert self._child.stdin
        self._child.stdin.write(b"\n")

    def line(self, seconds: float = 120) -> str | None:
        """The next line of output, or None at its end."""
        assert self._child.stdout
        end = time.monotonic() + self.machine.time_left(seconds)
        while b"\n" not in self._unread:
            if not select.select([self._child.stdout], [], [], max(end - time.monotonic(), 0))[0]:
                raise self._failure("it hangs")
            chunk = self._child.stdout.read(65536)
            if not chunk:
                return None
            self._unread += chunk
        line, self._unread = self._unread.split(b"\n", 1)
        self.transcript.append(line.decode(errors="replace"))
        return self.transcript[-1]

    def until(self, start: str) -> str:
        """The rest of the next line that starts so."""
        while (line := self.line()) is not None:
            if line.startswith(start):
                return line[len(start) :].strip()
        raise self._failure(f"it ended before saying {start!r}")

    def finish(self) -> str:
        """Waits for a good end, and returns the output that was still unread."""
        rest = "\n".join(iter(self.line, None))
        self._child.communicate()
        if self._child.returncode != 0:
            raise self._failure(f"it ended with status {self._child.returncode}")
        return rest

    def _failure(self, what: str) -> Failed:
        return Failed("\n".join([f"{what}; its last output:", *self.transcript[-25:]]))


def start_container(
    machine: Machine,
    device: str,
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    volumes: Mapping[str, Path] | None = None,
) -> Process:
    """Runs /davit-probe or /gpu-load or nvidia-smi in a bare image, and the host's Python in an image of its own."""
    namespaces = unshare(machine, "--pid", "--fork", "--kill-child")
    bundle = Path(tempfile.mkdtemp(dir=machine.work))
    root = bundle / "rootfs"
    root.mkdir()
    variables = {"PATH": "/usr/local/cuda/bin:/usr/bin:/bin", "HOME": "/tmp", "NVIDIA_VISIBLE_DEVICES": device}
    read_only = []
    if command[0] == sys.executable:
        read_only = make_python_image(root)
        variables["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    else:
        make_bare_image(machine, root, [machine.programs / "davit-probe", machine.libraries / "davit-sim/gpu-load"])
    variables.update(env or {})
    assignments = [f"{name}={value}" for name, value in variables.items()]

    steps: list[list[object]] = [
        ["mount", "--bind", root, root],
        ["mount", "-t", "proc", "proc", root / "proc"],
        ["mount", "--rbind", "/sys", root / "sys"],
        ["mount", "-t", "tmpfs", "-o", "mode=755", "dev", root / "dev"],
        ["mkdir", root / "dev/shm"],
    ]
    for node in ("null", "zero", "random", "urandom"):
        steps += [["touch", root / "dev" / node], ["mount", "--bind", f"/dev/{node}", root / "dev" / node]]
    for target, source in [*((str(path), path) for path in read_only), *(volumes or {}).items()]:
        inside = Path(f"{root}{target}")
        steps += [["mkdir", "-p", inside if source.is_dir() else inside.parent]]
        steps += [] if source.is_dir() else [["touch", inside]]
        steps += [["mount", "--rbind", source, inside]]
        steps += [["mount", "-o", "remount,bind,ro", inside]] if source in read_only else []
    chroot = shutil.which("chroot") or "/usr/sbin/chroot"
    script = [shlex.join(map(str, step)) for step in steps]
    # /proc is still the host's here, so this is the pid that the hook needs.
    script += ['read -r pid _ </proc/self/stat; echo "created $pid"; read -r _']
    script += ["exec " + shlex.join(map(str, ["env", "-i", *assignments, chroot, root, *command]))]

    spec = {"ociVersion": "1.0.2", "root": {"path": str(root)}, "process": {"env": assignments}}
    (bundle / "config.json").write_text(json.dumps(spec))
    hook = bundle / "nvidia-container-runtime-hook"
    hook.symlink_to(machine.programs / "davit-runtime")
    process = Process(machine, [*namespaces, "sh", "-ec", "\n".join(script)])
    try:
        state = {"id": bundle.name, "pid": int(process.until("created")), "bundle": str(bundle)}
        machine.run([hook, "prestart"], stdin=json.dumps(state))
        process.resume()
    except BaseException:
        process.__exit__()
        raise
    return process


def caps(memory_mib: int = 0, percent: int = 0) -> dict[str, str]:
    return {"CUDA_DEVICE_MEMORY_LIMIT": f"{memory_mib}m", "CUDA_DEVICE_SM_LIMIT": str(percent)}
