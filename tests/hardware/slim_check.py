"""The installed frameworks compute the same bits once their libraries are slimmed."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import sys
from typing import Any

from container import JOBS
from machine import MIB, LeftOut, Machine, Result

# Mounts each pair of its arguments, up to `--`, and runs the rest.
COVER = 'while [ "$1" != -- ]; do mount --bind "$1" "$2"; shift 2; done; shift; exec "$@"'


def slim(machine: Machine, result: Result) -> None:
    frameworks = [name for name in ("torch", "cupy", "jax") if importlib.util.find_spec(name)]
    if not frameworks:
        raise LeftOut("none of torch, cupy and jax is installed")
    gpu = machine.idle_gpu()
    # XLA would otherwise time several kernels and take the fastest.
    env = {"CUDA_VISIBLE_DEVICES": gpu["uuid"], "XLA_FLAGS": "--xla_gpu_autotune_level=0"}

    def compute(framework: str, prefix: list[object]) -> Any:
        return json.loads(
            machine.run([*prefix, sys.executable, "-B", JOBS / "results_job.py", framework], env).splitlines()[-1]
        )

    before = {framework: compute(framework, []) for framework in frameworks}
    originals = sorted({path for answer in before.values() for path in answer["libraries"]})
    copies = machine.work / "slim"
    copies.mkdir()
    for number, path in enumerate(originals):
        shutil.copy(path, copies / str(number))
    report = machine.davit(
        "image", "slim", str(copies), "--in-place", "--compute-capability", gpu["compute_capability"]
    )
    pairs: list[object] = []
    for library in report["libraries"]:
        if library["removed_bytes"]:
            original = originals[int(library["path"][1:])]
            result.note(f"{os.path.basename(original)}: {library['removed_bytes'] // MIB} MiB removed")
            pairs += [copies / library["path"][1:], original]
    for left in report["left"]:
        result.note(f"{os.path.basename(originals[int(left['path'][1:])])} is left: {left['reason']}")
    if not pairs:
        raise LeftOut("no library has code for other GPUs")
    covered = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-ec", COVER, "cover", *pairs, "--"]
    for framework in frameworks:
        after = compute(framework, covered)["digests"]
        for name, digest in before[framework]["digests"].items():
            result.expect(after[name] == digest, f"{framework} {name}: the same bits")
    shutil.rmtree(copies)
