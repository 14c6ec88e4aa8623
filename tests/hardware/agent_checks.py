"""The host agent's verdicts and metrics, held against nvidia-smi."""

from __future__ import annotations

import http.client
import json
import re
import socket
import time
from contextlib import contextmanager
from typing import Any, Iterator
from xml.etree.ElementTree import Element

from container import Process, start_container
from machine import MIB, Failed, LeftOut, Machine, Result, figure

POWER = [
    f"{table}/{row}"
    for table in ("gpu_power_readings", "power_readings")
    for row in ("average_power_draw", "power_draw")
]
LIMIT = ["gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"]

# Each field of dcgm-exporter's, how far two readings a second apart may differ, and its places in `nvidia-smi -q -x`.
FIELDS: dict[str, tuple[float, list[str]]] = {
    "FB_TOTAL": (1, ["fb_memory_usage/total"]),
    "FB_RESERVED": (1, ["fb_memory_usage/reserved"]),
    "FB_USED": (4, ["fb_memory_usage/used"]),
    "FB_FREE": (4, ["fb_memory_usage/free"]),
    "GPU_UTIL": (20, ["utilization/gpu_util"]),
    "MEM_COPY_UTIL": (20, ["utilization/memory_util"]),
    "GPU_TEMP": (5, ["temperature/gpu_temp"]),
    "MEMORY_TEMP": (5, ["temperature/memory_temp"]),
    "POWER_USAGE": (40, POWER),
    "ENFORCED_POWER_LIMIT": (1, LIMIT),
    "SM_CLOCK": (100, ["clocks/sm_clock"]),
    "MEM_CLOCK": (100, ["clocks/mem_clock"]),
    "PCIE_REPLAY_COUNTER": (10, ["pci/replay_counter"]),
    "CORRECTABLE_REMAPPED_ROWS": (0, ["remapped_rows/remapped_row_corr"]),
    "UNCORRECTABLE_REMAPPED_ROWS": (0, ["remapped_rows/remapped_row_unc"]),
}
PROFILING = ["GR_ENGINE_ACTIVE", "SM_ACTIVE", "DRAM_ACTIVE", "PCIE_TX_BYTES"]


class Agent:
    def __init__(self, port: int) -> None:
        self.port = port

    def get(self, path: str) -> str:
        """Empty while the agent is not ready."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.read().decode() if answer.status == 200 else ""
        except ConnectionRefusedError:
            return ""
        finally:
            connection.close()

    def gpus(self) -> dict[str, Any]:
        return {gpu["uuid"]: gpu for gpu in json.loads(self.get("/status.json"))["gpus"]}

    def metrics(self, uuid: str) -> dict[str, float]:
        series = re.findall(r"^DCGM_FI_(?:DEV|PROF)_(\w+)\{(.*)\} (\S+)$", self.get("/metrics"), re.MULTILINE)
        return {name: float(value) for name, labels, value in series if uuid in labels}


@contextmanager
def running_agent(machine: Machine) -> Iterator[Agent]:
    """An agent of the check's own, on loopback, for which a signal is sustained after two seconds."""
    if not (machine.programs / "davit-node").exists():
        raise LeftOut("davit-node is not built")
    config, counters = machine.work / "agent.yaml", machine.work / "counters.csv"
    config.write_text("version: v1\ndavit: {health: {interval: 1s, sustainFor: 2s}}\n")
    names = [*(f"DEV_{name}" for name in FIELDS), *(f"PROF_{name}" for name in PROFILING)]
    counters.write_text("".join(f"DCGM_FI_{name}, gauge, {name}\n" for name in names))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        agent = Agent(unused.getsockname()[1])
    flags = ["--address", "127.0.0.1", "--port", agent.port, "--config-file", config, "--collectors", counters]
    with Process(machine, [machine.programs / "davit-node", *flags]):
        machine.wait_for("the agent", lambda: agent.get("/readyz") and "DCGM_FI_DEV_" in agent.get("/metrics"), 90)
        yield agent


def faults_in(gpu: Element) -> list[str]:
    """What nvidia-smi shows of a GPU that a healthy one does not."""
    signs = {
        r"remapped_row_(pending|failure)|pending_(retirement|blacklist)": "Yes",
        r".*_repair_pending|sram_threshold_exceeded": "Yes",
        r"clocks_\w+_reason_(hw_slowdown|\w+_thermal_slowdown|hw_power_brake_slowdown)": "Active",
        r"gpu_recovery_action": "Reset|Reboot|Drain and Reset",
        r".*": ".*(GPU is lost|requires reset).*",
    }
    faults = [
        f"{item.tag}: {item.text}"
        for item in gpu.iter()
        if any(re.fullmatch(tag, item.tag) and re.fullmatch(text, item.text or "") for tag, text in signs.items())
    ]
    errors = [item for item in gpu.findall("ecc_errors/volatile/*") if "uncorrectable" in item.tag]
    return faults + [f"{item.tag}: {item.text}" for item in errors if figure(item, ".")]


def health(machine: Machine, result: Result) -> None:
    with running_agent(machine) as agent:
        time.sleep(4)
        theirs = machine.smi_gpus()
        for uuid, gpu in agent.gpus().items():
            if uuid not in theirs:
                raise Failed(f"nvidia-smi does not show {uuid}, which is {gpu['health']}")
            faults = faults_in(theirs[uuid])
            verdicts = [f"{fault['signal']}: {fault['cause']}" for fault in gpu["faults"]]
            text = f"{uuid} is {gpu['health']} {verdicts or ''}; nvidia-smi shows {faults or 'no fault'}"
            result.expect((gpu["health"] == "healthy") == (not faults), text)
        result.note("\n".join(re.findall(r"^davit_node_problem.*", agent.get("/metrics"), re.MULTILINE)))


def compare_metrics(machine: Machine, agent: Agent, uuid: str, result: Result) -> None:
    def rows() -> list[tuple[bool, str]]:
        theirs, ours = machine.smi_gpus()[uuid], agent.metrics(uuid)
        pairs = [(name, ours.get(name), figure(theirs, *paths), margin) for name, (margin, paths) in FIELDS.items()]
        return [
            (
                own == shown or (own is not None and shown is not None and abs(own - shown) <= margin),
                f"  {name} {own}, nvidia-smi {shown}",
            )
            for name, own, shown, margin in pairs
        ]

    # Clocks and power take some seconds to settle after a change of load.
    for _ in range(5):
        time.sleep(2)
        seen = rows()
        if all(agrees for agrees, _ in seen):
            break
    for agrees, text in seen:
        result.expect(agrees, text)


def metrics(machine: Machine, result: Result) -> None:
    uuid = machine.idle_gpu()["uuid"]
    with running_agent(machine) as agent:
        result.note("idle:")
        compare_metrics(machine, agent, uuid, result)
        before = machine.used_mib(uuid)
        with start_container(machine, uuid, ["/gpu-load", "plain=512", "work=100"]) as load:
            load.until("working")
            result.note("at work:")
            compare_metrics(machine, agent, uuid, result)
            readings = agent.metrics(uuid)
            result.note("  " + ", ".join(f"{name} {readings.get(name)}" for name in PROFILING))
            device = agent.gpus()[uuid]["devices"][0]
            processes = [one for user in [*device["tenants"], device["unattributed"]] for one in user["processes"]]
            taken = machine.used_mib(uuid) - before
            owned = sum(one["memory_used_bytes"] or 0 for one in processes if one["name"] == "gpu-load") // MIB
            result.expect(
                abs(owned - taken) <= 32, f"the load took {taken} MiB, and is shown with {owned}: {processes}"
            )
