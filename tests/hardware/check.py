"""Holds davit against this machine's GPUs, and writes one report. docs/hardware.md describes each check."""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path
from typing import Callable

import agent_checks
import cap_checks
import framework_checks
import node_checks
from checkpoint_check import checkpoint
from machine import Failed, LeftOut, Machine, Result
from mps_check import mps
from slim_check import slim

Check = Callable[[Machine, Result], None]
CHECKS: list[Check] = [
    node_checks.discovery,
    node_checks.doctor,
    node_checks.probe,
    node_checks.hook,
    node_checks.runtime,
    node_checks.validation,
    node_checks.profile,
    node_checks.capture,
    agent_checks.health,
    agent_checks.metrics,
    cap_checks.memory_cap,
    cap_checks.capped_smi,
    cap_checks.compute_cap,
    cap_checks.coupled_ranks,
    mps,
    framework_checks.pytorch_memory,
    framework_checks.pytorch_compute,
    framework_checks.jax,
    framework_checks.cupy,
    slim,
]
SECONDS = 470
BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAMS = ["davit", "davit-nvml", "davit-probe", "davit-runtime", "davit-sim"]


def name_of(check: Check) -> str:
    return check.__name__.replace("_", "-")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev hardware-check", description=__doc__)
    parser.add_argument(
        "profile",
        nargs="?",
        type=Path,
        default=BUILD / "hardware-profile.yaml",
        metavar="PROFILE_FILE",
        help="where the simulator profile goes",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="hardware-report.txt beside the profile by default")
    parser.add_argument("--only", nargs="*", choices=[*map(name_of, CHECKS)], metavar="CHECK", help="run just these")
    parser.add_argument("--checkpoint", action="store_true", help="last, park a small process and restore it")
    return parser.parse_args()


def find_programs() -> Path:
    folder = Path(os.environ.get("DAVIT_BIN", BUILD / "bin")).resolve()
    missing = [name for name in PROGRAMS if not (folder / name).exists()]
    if missing and "DAVIT_BIN" in os.environ:
        raise Failed(f"{folder} has no {missing[0]}")
    script = 'cmake -B "$0" -S "$0/.." -G Ninja --log-level=WARNING >/dev/null && ninja -C "$0"'
    if missing and subprocess.call(["sh", "-c", script, BUILD]) != 0:
        raise Failed("cannot build here; run ./dev build where there is a network, and bring build/bin and build/lib")
    return folder


def run_check(check: Check, machine: Machine) -> tuple[str, str]:
    """Returns the verdict and the check's part of the report. Whatever goes wrong, the next check still runs."""
    result, verdict, start = Result(), "ok", time.monotonic()
    try:
        check(machine, result)
    except LeftOut as reason:
        result.note(str(reason))
        verdict = "left out"
    except (Failed, subprocess.TimeoutExpired) as error:
        result.expect(False, str(error))
    except Exception:  # noqa: BLE001
        result.expect(False, traceback.format_exc())
    verdict = "FAILED" if result.failed else verdict
    details = textwrap.indent("\n".join([*result.lines, f"({time.monotonic() - start:.0f} s)"]), " " * 10)
    return verdict, f"{verdict:<10}{name_of(check)}\n{details}"


def check_machine(machine: Machine, arguments: argparse.Namespace) -> bool:
    machine.node = json.loads(machine.run([machine.programs / "davit", "gpus", "--json"]))
    if not machine.devices():
        raise Failed("davit finds no GPU that can run anything; davit doctor says why")
    version = machine.run([machine.programs / "davit", "--version"]).splitlines()[0]
    report = [f"{version} on {platform.platform()}, driver {machine.node['driver']['version']}, user {os.geteuid()}"]
    chosen = [check for check in CHECKS if arguments.only is None or name_of(check) in arguments.only]
    verdicts = []
    for check in [*chosen, *([checkpoint] if arguments.checkpoint else [])]:
        verdict, text = run_check(check, machine)
        print(text, flush=True)
        verdicts.append(verdict)
        report.append(text)
    report += [f"\n==== {name}\n{text}" for name, text in machine.attachments.items()]
    report_path = arguments.report or arguments.profile.with_name("hardware-report.txt")
    for path, content in (arguments.profile, machine.attachments.get("profile.yaml")), (report_path, "\n".join(report)):
        if content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content + "\n", "utf-8")
            print(f"wrote {path}", file=sys.stderr)
    return "FAILED" not in verdicts


def main() -> int:
    arguments = parse_arguments()
    try:
        if not shutil.which("nvidia-smi"):
            raise Failed("nvidia-smi is not installed, so this machine has no NVIDIA driver to check")
        programs = find_programs()
        # Libraries are loaded from the work folder, and /tmp is often noexec.
        parent = Path(os.environ.get("TMPDIR", BUILD))
        parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="hardware-check.", dir=parent) as work:
            return 0 if check_machine(Machine(programs, Path(work).resolve(), SECONDS), arguments) else 1
    except (Failed, OSError) as error:
        print(f"hardware-check: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
