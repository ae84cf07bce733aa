"""Control groups, as the files that Linux shows for them."""

import pytest

from recsys import limits

MIB = 2**20
STAT = f"anon {50 * MIB}\nactive_file {4 * MIB}\ninactive_file {6 * MIB}\n"
LIMITED = {
    "cpu.max": "50000 100000",
    "memory.max": 100 * MIB,
    "memory.current": 60 * MIB,
    "memory.stat": STAT,
}
UNLIMITED = {"cpu.max": "max 100000", "memory.max": "max", "memory.current": 60 * MIB, "memory.stat": STAT}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": 50000,
    "cpu/cpu.cfs_period_us": 100000,
    "memory/memory.limit_in_bytes": 100 * MIB,
    "memory/memory.usage_in_bytes": 60 * MIB,
    "memory/memory.stat": "active_file 0\ninactive_file 4096\n" + STAT.replace("\n", "\ntotal_", 2),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def enter(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        monkeypatch.setattr(limits, "CGROUPS", tmp_path)
        monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
        monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)

    return enter


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", LIMITED),
        ("0::/pod/job", inside("pod", LIMITED) | inside("pod/job", UNLIMITED)),
        ("4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n2:cpuset:/", VERSION_1),
    ],
)
def test_a_containers_limits_hold(enter, membership, files):
    enter(membership, files)
    assert (limits.usable_cores(), limits.free_memory()) == (1, 50 * MIB)


def test_without_limits_the_host_counts(enter):
    enter("0::/", UNLIMITED)
    assert limits.usable_cores() == 64
    assert limits.free_memory() > 100 * MIB
