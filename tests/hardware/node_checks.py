"""Finding the GPUs, giving one to a container, and simulating the machine."""

from __future__ import annotations

import difflib
import itertools
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from container import make_bare_image, start_container, unshare
from machine import MIB, Failed, LeftOut, Machine, Result


def expect_same(result: Result, labels: tuple[str, str], one: str, other: str) -> None:
    difference = "\n".join(difflib.unified_diff(one.splitlines(), other.splitlines(), *labels, n=0, lineterm=""))
    result.expect(not difference, difference or " and ".join(labels) + " agree")


def discovery(machine: Machine, result: Result) -> None:
    fields = ["index", "uuid", "name", "pci.bus_id", "memory.total", "driver_version", "compute_cap"]
    driver = machine.node["driver"]["version"]
    if int(driver.split(".")[0]) < 510:
        fields.pop()
    theirs = machine.run(["nvidia-smi", "--query-gpu=" + ",".join(fields), "--format=csv,noheader,nounits"])
    theirs = re.sub(r", 0000([0-9A-F]{4}:[^,]*)", lambda address: ", " + address[1].lower(), theirs)
    theirs = re.sub(r"\[[^]]*]", "None", theirs)
    theirs += "\n".join(re.findall(r"MIG-[^)]*", machine.run(["nvidia-smi", "-L"])))
    ours = []
    for gpu in machine.node["gpus"]:
        mib = gpu["memory_bytes"] and gpu["memory_bytes"] // MIB
        row = [gpu["index"], gpu["uuid"], gpu["name"], gpu["pci_bus_id"], mib, driver, gpu["compute_capability"]]
        ours.append(", ".join(map(str, row[: len(fields)])))
    ours += [mig["uuid"] for gpu in machine.node["gpus"] for mig in gpu["mig_devices"]]
    result.note("\n".join(ours))
    expect_same(result, ("nvidia-smi", "davit"), theirs, "\n".join(ours))


def doctor(machine: Machine, result: Result) -> None:
    """The driver works, so doctor must find nothing wrong with it. The engines may well not be set up."""
    report = machine.davit("doctor")
    for layer in itertools.takewhile(lambda layer: layer["name"] != "engine", report["layers"]):
        result.expect(layer["status"] != "broken", f"{layer['name']}: {layer['status']}, {layer['summary']}")
    result.note("\n".join(json.dumps(finding) for finding in report["findings"]))


def expect_probe(result: Result, uuid: str, output: str, where: str) -> None:
    report = json.loads(output[output.index("{") :])
    seen = [gpu["uuid"] for gpu in report["gpus"]]
    result.expect(report["ok"] and seen == [uuid], f"{where}: {report.get('cause') or f'a kernel ran on {seen}'}")


def probe(machine: Machine, result: Result) -> None:
    # One at a time, as a process may use only one MIG device.
    for uuid in machine.devices():
        command = [machine.programs / "davit-probe", "--json"]
        expect_probe(result, uuid, machine.run(command, {"CUDA_VISIBLE_DEVICES": uuid}, statuses=(0, 1)), "host")


def hook(machine: Machine, result: Result) -> None:
    uuid = machine.devices()[-1]
    with start_container(machine, uuid, ["/davit-probe", "--json"]) as container:
        expect_probe(result, uuid, container.finish(), "container")
    with start_container(machine, "none", ["/davit-probe"]) as container:
        refusal = container.until("davit-probe:")
        result.expect(not refusal.startswith("ok"), f"a container with no GPU: {refusal}")


def runtime(machine: Machine, result: Result) -> None:
    program = shutil.which("runc") or shutil.which("crun")
    if not program:
        raise LeftOut("neither runc nor crun is installed")
    unshare(machine, "--pid", "--fork", "--mount-proc")
    uuid, bundle = machine.devices()[-1], machine.work / "bundle"
    make_bare_image(machine, bundle / "rootfs", [machine.programs / "davit-probe"])
    machine.run([program, "spec", "--bundle", bundle, *(["--rootless"] if os.geteuid() else [])])
    spec = json.loads((bundle / "config.json").read_text())
    spec["process"].update(terminal=False, rlimits=[], args=["/davit-probe", "--json"])
    spec["process"]["env"].append(f"NVIDIA_VISIBLE_DEVICES={uuid}")
    (bundle / "config.json").write_text(json.dumps(spec))
    wrapper = [machine.programs / "davit-runtime.nvidia", "--root", machine.work / "runtime"]
    output = machine.run([*wrapper, "run", "--bundle", bundle, f"davit-check-{os.getpid()}"])
    expect_probe(result, uuid, output, f"davit-runtime and {Path(program).name}")


def validation(machine: Machine, result: Result) -> None:
    result.note(machine.run([machine.programs / "davit", "validate", machine.idle_gpu()["uuid"]]))


def simulated_node(machine: Machine, source: Path) -> Any:
    # Without mknod links stand for the nodes, which a device cgroup around this check could deny.
    confined = [] if os.geteuid() else ["setpriv", "--bounding-set", "-mknod", "--inh-caps", "-mknod"]
    root = machine.work / f"node-{source.stem}"
    machine.run([*confined, machine.programs / "davit-sim", "up", source, "--root", root])
    env = {"DAVIT_CONFIG": str(root / "davit.toml"), "NVIDIA_CTK_CONFIG_FILE_PATH": os.devnull}
    return json.loads(machine.run([*confined, machine.programs / "davit", "gpus", "--json"], env))


def described(node: Any, without: set[str]) -> str:
    def part(value: Any) -> Any:
        if isinstance(value, list):
            return [part(item) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {key: part(item) for key, item in value.items() if key not in without}
        return {**kept, "memory_bytes": kept["memory_bytes"] // MIB} if kept.get("memory_bytes") else kept

    return json.dumps(part({"driver": node["driver"], "gpus": node["gpus"]}), indent=1)


def replay(machine: Machine, result: Result, name: str, text: str, without: set[str]) -> None:
    machine.attachments[name] = text
    (machine.work / name).write_text(text)
    without |= {"installed_versions", "store", "device_nodes", "nearest_rdma_card"}
    simulated = simulated_node(machine, machine.work / name)
    expect_same(result, ("machine", "simulator"), described(machine.node, without), described(simulated, without))


def profile(machine: Machine, result: Result) -> None:
    replay(machine, result, "profile.yaml", machine.run([machine.programs / "davit-sim", "record"]), set())


def capture(machine: Machine, result: Result) -> None:
    text = machine.run(["nvidia-smi", "-q", "-x"])
    text = re.sub(r"<(serial|process_name|chassis_serial_number|pdi)>[^<]*", r"<\1>N/A", text)
    if "<gpu " not in text:
        raise Failed(f"nvidia-smi -q -x lists no GPU:\n{text}")
    # A capture does not hold these.
    replay(machine, result, "nvidia-smi.xml", text, {"open_module", "numa_node", "mig_devices"})
