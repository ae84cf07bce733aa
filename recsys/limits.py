"""The cores and memory that this process may use. In a container, the system reports the whole host's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that the process may run on, or its CPU quota rounded up if that is less."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu"):
        quota_and_period = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota_and_period and quota_and_period[0].isdigit():  # no quota is "max" or -1
            cores.append(math.ceil(int(quota_and_period[0]) / int(quota_and_period[1])))
    return min(cores)


def free_memory() -> int:
    """The bytes that the process can still take."""
    free = [int(psutil.virtual_memory().available)]
    for group in _groups("memory"):
        limit = _words(group, "memory.max", "memory.limit_in_bytes")
        used = _words(group, "memory.current", "memory.usage_in_bytes")
        if limit and used and limit[0].isdigit():
            words = _words(group, "memory.stat")
            stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            # The kernel drops cached files before it kills. In version 1, only `total_*` counts subgroups.
            cached = (
                stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file")
            )
            free.append(max(int(limit[0]) - int(used[0]) + sum(cached), 0))
    return min(free)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's control group and of its parents, in version 2 and in version 1."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = CGROUPS / controller if controllers else CGROUPS, Path(name.lstrip("/"))
            yield from (mount / path for path in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """The words of those of the files that exist."""
    return [
        word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()
    ]
