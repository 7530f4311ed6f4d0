"""How many threads this process can really keep busy, and how much memory it may take."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_DEVICES = Path("/sys/devices")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Returns the physical performance cores, within the affinity mask and any container quota."""
    limits = [_performance_cores(), _allowed_cpus(), cgroup_quota()]
    return min((limit for limit in limits if limit), default=os.cpu_count() or 1)


def idle_cores() -> float:
    """Returns how many cores have nothing to do just now."""
    return sum(1 - percent / 100 for percent in psutil.cpu_percent(0.1, percpu=True))


def processor_name() -> str:
    for line in _read(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return _sysctl("machdep.cpu.brand_string") or platform.processor() or platform.machine()


def available_memory(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """Returns the free bytes, within any container's limit. Cached files count as free."""
    amounts = [psutil.virtual_memory().available]
    for group in _cgroups(membership):
        for folder, limit_file, used_key in (
            (root / group, "memory.max", "anon"),
            (root / "memory" / group, "memory.limit_in_bytes", "total_rss"),
        ):
            if (limit := _read(folder / limit_file)).isdigit():
                words = _read(folder / "memory.stat").split()
                used = dict(zip(words[::2], words[1::2], strict=False)).get(used_key, 0)
                amounts.append(int(limit) - int(used))
    return max(min(amounts), 0)


def cgroup_quota(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int | None:
    """Returns the tightest CPU quota on this process, in whole cores."""
    quotas = []
    for group in _cgroups(membership):
        version_1 = root / "cpu" / group
        words = _read(root / group / "cpu.max").split() or [
            _read(version_1 / "cpu.cfs_quota_us"),
            _read(version_1 / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdigit() for word in words):
            quotas.append(max(int(words[0]) // int(words[1]), 1))
    return min(quotas, default=None)


def _cgroups(membership: Path) -> set[Path]:
    groups = {Path(line.split(":", 2)[-1].lstrip("/")) for line in _read(membership).splitlines()}
    return {Path(), *groups, *(parent for own in groups for parent in own.parents)}


def _performance_cores() -> int | None:
    # Every thread waits for the slowest, so efficiency cores would only hold the rest up.
    if sys.platform == "linux" and (count := fast_cores(os.sched_getaffinity(0))):
        return count
    fast = _sysctl("hw.perflevel0.physicalcpu")
    return int(fast) if fast.isdigit() else psutil.cpu_count(logical=False)


def fast_cores(allowed: set[int], devices: Path = _DEVICES) -> int | None:
    """Returns how many physical cores among `allowed` are fast, if Linux lists slow ones too."""
    folders = {cpu: devices / "system" / "cpu" / f"cpu{cpu}" for cpu in allowed}
    if listed := _read(devices / "cpu_core" / "cpus"):  # Intel's hybrid processors
        spans = [span.split("-") for span in listed.split(",")]
        fast = {cpu for cpu in allowed if any(int(s[0]) <= cpu <= int(s[-1]) for s in spans)}
    else:  # Arm's big.LITTLE
        capacity = {cpu: int(_read(folders[cpu] / "cpu_capacity") or 0) for cpu in allowed}
        fast = {cpu for cpu in allowed if 2 * capacity[cpu] >= max(capacity.values())}
    if not fast or (fast == allowed and not listed):
        return None
    return len({_read(folders[cpu] / "topology/thread_siblings_list") or cpu for cpu in fast})


def _allowed_cpus() -> int | None:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else None


def _sysctl(name: str) -> str:
    if sys.platform != "darwin":
        return ""
    command = ["/usr/sbin/sysctl", "-n", name]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
