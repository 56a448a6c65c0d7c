import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import radarshot as rs
from radarshot.exceptions import MissingDependencyError
from radarshot.jobs import run_first_job_in_process, run_jobs
from radarshot.studies import reproduce

calls = []


def compute_square(value):
    if calls and calls[0] == ("fail on", value):
        raise KeyboardInterrupt
    calls.append(value)
    return np.array([value**2])


def test_interrupted_run_resumes_and_caches_by_arguments(tmp_path):
    def run(*values):
        return np.concatenate(
            run_jobs(compute_square, [(v,) for v in values], "", checkpoint=tmp_path, workers=1)
        )

    calls[:] = [("fail on", 3)]
    with pytest.raises(KeyboardInterrupt):
        run(1, 2, 3, 4)
    calls.clear()
    assert run(1, 2, 3, 4).tolist() == [1, 4, 9, 16]
    assert calls == [3, 4]
    assert run(4, 5).tolist() == [16, 25]
    assert calls == [3, 4, 5]


def test_parallel_results_keep_job_order(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert [len(result) for result in run_jobs(np.ones, [(n,) for n in range(9)], "")] == list(range(9))


def test_worker_crash_raises_child_process_error(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with pytest.raises(ChildProcessError, match="worker process died.*LOKY_MAX_CPU_COUNT"):
        run_jobs(os._exit, [(1,), (1,)], "")


def test_workers_terminate_when_parent_is_killed(tmp_path):
    script = """
import joblib, os, time
from radarshot.jobs import run_jobs
joblib.cpu_count = lambda: 2
run_jobs(lambda: (print(os.getpid(), flush=True), time.sleep(100)), [(), ()], "")
"""
    line = [sys.executable, "-c", script]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        workers = [psutil.Process(int(command.stdout.readline())) for _ in range(2)]
        command.kill()
    alive = psutil.wait_procs(workers, 5)[1]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


def test_interrupt_restores_thread_limits_and_cancels_workers():
    def sleep_and_yield(seconds):
        time.sleep(seconds)
        yield seconds

    with run_first_job_in_process(sleep_and_yield, [(0,), (0.01,)]) as (local_items, worker_items):
        assert [*local_items, *worker_items] == [0, 0.01]
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt), run_first_job_in_process(sleep_and_yield, [(0,), (600,)]):
            time.sleep(0.2)  # Until the other job is dispatched.
            raise KeyboardInterrupt
        assert threadpool_info() == before
    with run_first_job_in_process(sleep_and_yield, [(0,), (0,), (0,)]) as (local_items, worker_items):
        assert [*local_items, *worker_items] == [0, 0, 0]


@pytest.fixture(scope="module")
def dask_address():
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def test_cluster_results_match_local_results(dask_address, ringing, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")

    def run(directory):
        budget = {"steps": 1, "episodes": 2, "repeats": 1}
        findings = reproduce(
            "mfcnet", tmp_path / directory, data=ringing(4, 8, 0), parts=["table6"], **budget
        )
        return [run[0]["features"] for run in findings.runs.values()], rs.simulate.bodies(
            1, frequency=[2e8, 4e8]
        ).values

    with rs.cluster(dask_address):
        distributed = run("spread")
    for actual, expected in zip(distributed, run("alone"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def test_job_of_killed_dask_worker_is_rescheduled(dask_address, tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()

    def crash_once(index, shared):
        assert os.getpid() != parent
        if index == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return index * shared

    shared = np.arange(3)
    with rs.cluster(dask_address):
        results = run_jobs(
            crash_once, [(index, shared) for index in range(9)], "", checkpoint=tmp_path / "cache"
        )
    assert marker.exists()
    np.testing.assert_equal(results, np.outer(range(9), shared))


@contextmanager
def start_without_radarshot(directory, command, *arguments):
    """Run a Dask command with every installed package except radarshot."""
    for package in Path(np.__file__).parents[1].iterdir():
        if "radarshot" not in package.name:
            (directory / package.name).symlink_to(package)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    line = [sys.executable, "-S", "-m", f"distributed.cli.dask_{command}", *arguments, *local]
    with subprocess.Popen(line, cwd=directory, env=os.environ | {"PYTHONPATH": ""}) as process:
        try:
            yield
        finally:
            process.kill()


def test_scheduler_without_radarshot_raises_missing_dependency(tmp_path):
    scheduler_file = str(tmp_path / "scheduler.json")
    with start_without_radarshot(tmp_path, "scheduler", "--port", "0", "--scheduler-file", scheduler_file):
        deadline = time.monotonic() + 60
        while not Path(scheduler_file).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with Client(scheduler_file=scheduler_file, set_as_default=False) as client:
            address = client.scheduler.address
        message = f"the scheduler at {address} has no radarshot"
        with pytest.raises(MissingDependencyError, match=message), rs.cluster(address):
            pass


def test_worker_without_radarshot_raises_missing_dependency(tmp_path):
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        start_without_radarshot(tmp_path, "worker", cluster.scheduler_address, "--no-nanny"),
    ):
        cluster.wait_for_workers(1, timeout=60)
        message = r"but the worker at tcp://127\.0\.0\.1:\d+ has no radarshot"
        with pytest.raises(MissingDependencyError, match=message), rs.cluster(cluster.scheduler_address):
            pass


def test_cluster_version_mismatch_names_both_versions(dask_address, monkeypatch):
    monkeypatch.setattr("radarshot.jobs.version", lambda name: "0.0")
    message = f"needs radarshot 0.0, but the scheduler at .* has version {version('radarshot')}, the worker"
    with pytest.raises(MissingDependencyError, match=message), rs.cluster(dask_address):
        pass
