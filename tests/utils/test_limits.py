import pytest

from radarshot.utils import limits


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/jobs/7/step", "jobs/7/memory.max"), ("4:memory:/docker/7", "memory/memory.limit_in_bytes")],
)
def test_cgroup_limit_bounds_memory_and_worker_count(tmp_path, monkeypatch, line, file):
    (tmp_path / "own").write_text(f"2:cpu:/\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("500000000\n")
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    assert limits.count_jobs_in_memory(2e8) == 2
    with pytest.raises(ValueError, match="0.6 GB of memory, but the limit is 0.5 GB"):
        limits.check_memory(6e8, "It", "")
