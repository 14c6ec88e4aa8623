"""The machine under test: davit's programs, its GPUs, and what nvidia-smi says of them."""

from __future__ import annotations

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence, TypeVar
from xml.etree import ElementTree

MIB = 1 << 20
T = TypeVar("T")


class Failed(Exception):
    """The check cannot go on."""


class LeftOut(Exception):
    """The machine lacks something that the check needs."""


class Result:
    """What one check saw. A mismatch fails the check, which still goes on."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.failed = False

    def note(self, text: str) -> None:
        self.lines += text.splitlines()

    def expect(self, holds: bool, text: str) -> None:
        self.note(text if holds else f"WRONG: {text}")
        self.failed |= not holds


def figure(gpu: ElementTree.Element, *paths: str) -> float | None:
    """The number at the first of nvidia-smi's paths that has one; the paths change between drivers."""
    words = [(gpu.findtext(path) or "").split(" ")[0] for path in paths]
    return next((float(word) for word in words if word.replace(".", "", 1).isdigit()), None)


class Machine:
    def __init__(self, programs: Path, work: Path, seconds: float) -> None:
        self.programs = programs
        self.libraries = programs.parent / "lib"
        self.work = work
        self.deadline = time.monotonic() + seconds
        self.attachments: dict[str, str] = {}
        self.env = {name: value for name, value in os.environ.items() if name not in ("NODE_NAME", "KUBECONFIG")}
        self.env["DAVIT_CONFIG"] = str(self._write_config())
        self.node: Any = {}

    def _write_config(self) -> Path:
        """The host's settings, under a few that keep davit's state and changes off the host."""
        own = {
            "host.state-dir": str(self.work / "state"),
            "host.store-dir": str(self.work / "state/drivers"),
            "runtime.log-file": str(self.work / "davit.log"),
            "container.device-cgroup": False,
        }
        hosts = Path(os.environ.get("DAVIT_CONFIG", "/etc/davit/config.toml"))
        path = self.work / "config.toml"
        lines = "".join(f'"{key}" = {json.dumps(value, ensure_ascii=False)}\n' for key, value in own.items())
        path.write_text(lines + (hosts.read_text("utf-8-sig") if hosts.exists() else ""), "utf-8")
        return path

    def time_left(self, most: float) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Failed("the run's time is used up")
        return min(left, most)

    def run(
        self,
        command: Sequence[object],
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        statuses: Sequence[int] = (0,),
    ) -> str:
        words = [str(word) for word in command]
        done = subprocess.run(
            words,
            input=stdin,
            env={**self.env, **(env or {})},
            capture_output=True,
            errors="replace",
            timeout=self.time_left(90),
            check=False,
        )
        if done.returncode not in statuses:
            raise Failed(f"{' '.join(words)} ended with status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def davit(self, *words: str) -> Any:
        """A command's JSON. Status 1 still comes with a report."""
        return json.loads(self.run([self.programs / "davit", *words, "--json"], statuses=(0, 1)))

    def wait_for(self, what: str, ask: Callable[[], T | None], seconds: float = 30) -> T:
        end = time.monotonic() + self.time_left(seconds)
        while not (answer := ask()):
            if time.monotonic() > end:
                raise Failed(f"waited in vain for {what}")
            time.sleep(0.1)
        return answer

    def smi_gpus(self) -> dict[str, ElementTree.Element]:
        log = ElementTree.fromstring(self.run(["nvidia-smi", "-q", "-x"]))
        return {gpu.findtext("uuid", ""): gpu for gpu in log.findall("gpu")}

    def used_mib(self, uuid: str) -> int:
        rows = self.run(["nvidia-smi", "--query-gpu=uuid,memory.used", "--format=csv,noheader,nounits"])
        used = dict(row.split(", ") for row in rows.splitlines())[uuid]
        if not used.isdigit():
            raise LeftOut("NVML does not count this GPU's memory")
        return int(used)

    def devices(self) -> list[str]:
        """The UUID of each whole GPU and MIG device."""
        groups = [gpu["mig_devices"] if gpu["mig_enabled"] else [gpu] for gpu in self.node["gpus"]]
        return [device["uuid"] for group in groups for device in group if device["uuid"]]

    def idle_gpu(self) -> Any:
        """The last whole GPU with no process, as other work would blur the figures and suffer from the load."""
        theirs = self.smi_gpus()
        for gpu in reversed(self.node["gpus"]):
            shown = theirs.get(gpu["uuid"])
            if shown is not None and not gpu["mig_enabled"] and shown.find("processes/process_info") is None:
                return gpu
        raise LeftOut("it needs an idle GPU that is not in MIG mode")
