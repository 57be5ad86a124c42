"""Memory and disk use."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Load:
    seconds: float
    # Unknown for a server that this command did not start.
    disk_bytes: int | None
    peak_memory_bytes: int | None


def take_peak_memory(pid: int) -> int | None:
    """The most that a process has had resident since the last call. Only Linux tells."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    except OSError:
        return None
    peaks = (line.split()[1] for line in status.splitlines() if line.startswith("VmHWM:"))
    return next((int(kibibytes) * 1024 for kibibytes in peaks), None)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
