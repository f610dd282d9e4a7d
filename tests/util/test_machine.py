"""A container's limits, from folders laid out as Linux lays out its control groups."""

import math

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elemspark.jobs.launch import on_engine
from elemspark.options.settings import Settings
from elemspark.util import machine

GIB, FREE = 2**30, (math.inf, math.inf)
VERSION_1 = "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n1:name=systemd:/"


def version_1(quota, limit):
    cpu = {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}
    return cpu | {"memory/memory.limit_in_bytes": limit}


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}, (1.5, GIB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, FREE),
        ("0::/pod/a", {"pod/a/memory.max": "max", "pod/memory.max": GIB, "pod/a/cpu.max": "2 1"}, (2, GIB)),
        ("0::/a", {"b/memory.max": GIB}, FREE),
        (VERSION_1, version_1(50_000, GIB), (0.5, GIB)),
        (VERSION_1, version_1(-1, 2**63 - 4096), (math.inf, 2**63 - 4096)),
    ],
)
def test_the_least_limit_on_the_way_to_the_root_holds(tmp_path, membership, files, limits):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.container_limits(tmp_path / "membership", tmp_path) == limits


def test_the_matrices_and_the_threads_stay_within_the_limits(monkeypatch):
    def threads(engine):
        return engine.slots, {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    monkeypatch.setattr(machine, "_limits", lambda: (0.5, GIB))
    assert Settings().memory_bytes == GIB / 2
    with threadpool_limits(2):
        assert on_engine(threads, Settings(engine="local"), None) == (1, {1})
