"""Compute processes for a server that this command starts."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

NODES_MAX = 6


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def scaling(nodes: int) -> str:
    """The statement that gives `warehouse` so many nodes."""
    return f"ALTER DATABASE warehouse MODIFY (SERVICE_OBJECTIVE = 'DW{500 * nodes}c')"


class Nodes:
    def __init__(self, binary: Path, config: Path, count: int, settings: str = "") -> None:
        """Adds `[cluster]` to the file. Unless the settings name storage, a folder beside it is."""
        folder = config.parent.absolute()
        if not (folder / "certificates").exists():
            issue = [str(binary), "cluster-certificates", str(folder / "certificates")]
            subprocess.run(issue, check=True, stdout=subprocess.DEVNULL)
        if "storage" not in settings:
            (folder / "shared").mkdir(exist_ok=True)
            settings += f"\nstorage = {json.dumps(f'file://{folder}/shared')}"
        self.binary = binary
        self.config = config
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(count)]
        self.processes: list[subprocess.Popen[bytes]] = []
        with config.open("a") as file:
            file.write(f"[cluster]\nnodes = {json.dumps(self.addresses)}\n")
            file.write(f"certificates = {json.dumps(str(folder / 'certificates'))}\n")
            file.write(f"listen = '127.0.0.1:0'\n{settings}\n")

    def start(self, is_pinned: bool = False) -> None:
        cores = sorted(os.sched_getaffinity(0))
        for number, address in enumerate(self.addresses):
            cache = self.config.parent / f"node{number}"
            command = [str(self.binary), "compute", f"--config={self.config}"]
            command += [f"--listen={address}", f"--cache-dir={cache}"]
            pin = ["taskset", "--cpu-list", str(cores[number])] if is_pinned else []
            with (log := cache.with_suffix(".log")).open("wb") as output:
                self.processes.append(subprocess.Popen(pin + command, stderr=output))
            while "listening" not in log.read_text():
                if self.processes[-1].poll() is not None:
                    raise SystemExit(f"A compute node did not start:\n{log.read_text()}")
                time.sleep(0.05)

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
