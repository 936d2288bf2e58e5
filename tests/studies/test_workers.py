import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from distributed import Client, LocalCluster
from filelock import FileLock

from ommatidia.cli import main
from ommatidia.studies.plan import read_plan
from ommatidia.studies.results import read_results
from ommatidia.studies.workers import Failure, Task, dask_workers, local_workers

TABLE = """
[[table]]
name = "T"
network = "segnet"
rows = [{ name = "[a]", eye = "rings-25", size = 2 }]
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_job_that_still_holds_a_lock_leaves_no_warning(tmp_path):
    job = "import multiprocessing, sys; sys.kept = multiprocessing.Lock()"
    program = (
        "import sys; from functools import partial; from pathlib import Path;"
        "from ommatidia.studies.workers import isolated;"
        f"print(isolated(partial(exec, {job!r}), Path(sys.argv[1]), 1))"
    )
    command = [sys.executable, "-c", program, tmp_path / "log"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (ended.stdout, ended.stderr) == ("None\n", "")


def test_a_job_that_fails_or_dies_stops_no_other(tmp_path):
    calls = [partial(int, "x"), partial(os._exit, 9), partial(print, "noise"), partial(pow, 2, 5)]
    with local_workers(2) as workers:
        results = dict(workers.run([Task(call, tmp_path / "log.txt") for call in calls]))
    assert "ValueError" in results[0].message
    assert results[1] == Failure(f"its process ended with status 9; see {tmp_path / 'log.txt'}")
    assert (results[2], results[3]) == (None, 32)
    assert "noise" in (tmp_path / "log.txt").read_text()


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address on loopback, and the processes of its two workers."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        address = local.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads=1", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        command += ["--no-dashboard", f"--local-directory={tmp_path}"]
        processes = [subprocess.Popen(command) for _ in range(2)]
        try:
            with Client(address) as client:
                client.wait_for_workers(2, timeout=300)
            yield address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_killed_dask_workers_job_moves_to_the_other(cluster, tmp_path):
    # The first job to start kills its worker, and would then hold a lock for ever.
    sabotage = f"""
import filelock, os, signal, time
try:
    os.mkdir({str(tmp_path / "killed")!r})
except FileExistsError:
    pass
else:
    with filelock.FileLock({str(tmp_path / "lock")!r}):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)
"""
    jobs = [Task(partial(exec, sabotage, {}), tmp_path / "log.txt")] * 3
    jobs.append(Task(partial(int, "x"), tmp_path / "log.txt"))
    address, processes = cluster
    with dask_workers(address) as workers:
        assert workers.at_once == 2
        results = dict(workers.run(jobs))
    assert {process.poll() for process in processes} == {None, -signal.SIGKILL}
    assert [results[index] for index in range(3)] == [None] * 3
    assert "ValueError" in results[3].message
    with FileLock(tmp_path / "lock", timeout=60) as lock:
        assert lock.is_locked


def sweep(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["sweep", *map(str, arguments)])
    return stop.value.code


def test_a_killed_study_goes_on_and_repeats_nothing(study, tmp_path, capsys):
    head = 'seeds = [0]\ndata.folders = ["scenes"]\nbudget = { steps = 3, batch_size = 2 }\n'
    path, out = study(TABLE, head), tmp_path / "study"
    [trial] = read_plan(path).trials().values()
    with subprocess.Popen([sys.executable, "-m", "ommatidia", "sweep", path]) as first:
        wait_for(lambda: first.poll() is not None or list(trial.folder(out).glob("*.checkpoint")))
        first.kill()
    assert not trial.outcome_path(out).exists()
    for leftover in (".partial-0.onnx", ".tmp0"):
        (trial.folder(out) / leftover).write_bytes(b"half a file")

    assert sweep(path) == 0
    printed = capsys.readouterr()
    assert "1 of 1 trials to run" in printed.err
    assert printed.err.index("About 0:00:") < printed.err.index("1/1 T, [a], seed 0: done")
    assert "[a]" in printed.out
    assert not list(out.rglob(".*")) + list(out.rglob("*.checkpoint"))
    results = read_results(out / "results.json")
    [row] = results.tables[0].rows
    assert (row.trials, results.tables[0].sources) == ([trial.key], ["full"])
    assert row.multiply_adds == 25 * 9 * (12 * 96 + 96 * 64 + 64 * 32 + 32 * 5)

    written = trial.outcome_path(out).stat().st_mtime_ns
    assert sweep(path) == 0
    assert "0 of 1 trials to run" in capsys.readouterr().err
    assert trial.outcome_path(out).stat().st_mtime_ns == written
    assert read_results(out / "results.json") == results


def test_a_study_on_a_cluster_outlives_a_worker_that_is_killed_midway(cluster, study, tmp_path):
    (address, workers), path, out = cluster, study(TABLE), tmp_path / "study"
    trials = read_plan(path).trials().values()
    command = [sys.executable, "-m", "ommatidia", "sweep", path, "--scheduler", address]
    with subprocess.Popen(command) as running:
        try:
            wait_for(lambda: running.poll() is not None or list(out.rglob("*.checkpoint")))
            # Each worker holds one of the two trials, and neither has finished.
            assert all(trial.folder(out).exists() for trial in trials)
            assert not any(trial.outcome_path(out).exists() for trial in trials)
            workers[0].kill()
            assert running.wait(timeout=300) == 0
        finally:
            running.kill()
    [row] = read_results(out / "results.json").tables[0].rows
    assert row.trials == [trial.key for trial in trials]
    assert not list(out.rglob(".*")) + list(out.rglob("*.checkpoint"))
