"""Real process pools, a real Dask cluster and a real mpiexec."""

import json
import os
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import manychain
import numpy as np
import pytest
from line_fit import PRIORS, assert_line, line, line_loglike
from manychain import Model

pytestmark = pytest.mark.filterwarnings("ignore::manychain.SamplingWarning")
SMALL = dict(live=24, steps=1, seed=1)


def function_model():
    return Model(PRIORS, loglike=line_loglike, vectorized=False)


def assert_same(run, other):
    np.testing.assert_array_equal(run.points["m"], other.points["m"])


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
@pytest.mark.parametrize("workers", [1, 4])
def test_draws_do_not_depend_on_the_workers(pool, workers):
    model, chains = function_model(), dict(chains=8, warmup=5, draws=5, seed=1)
    here = manychain.nested(line(), runs=3, live=500, seed=1)
    with pool(workers) as executor:
        assert_same(manychain.nested(model, executor=executor, **SMALL), manychain.nested(model, **SMALL))
        spread = manychain.sample(model, executor=executor, points_per_task=3, **chains)
        assert_same(spread, manychain.sample(model, **chains))
        assert_same(manychain.nested(line(), runs=3, executor=executor, live=500, seed=1), here)
    assert_line(here)
    assert here.log_evidence.sd < 0.7 * manychain.nested(line(), live=500, seed=1).log_evidence.sd


def test_dask():
    from distributed import Client, LocalCluster

    model = function_model()
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        spread = manychain.nested(model, executor=client.get_executor(), points_per_task=6, **SMALL)
        chains = manychain.sample(line(), runs=2, executor=client, seed=1)
    assert_same(spread, manychain.nested(model, **SMALL))
    assert_same(chains, manychain.sample(line(), runs=2, seed=1))
    assert_line(chains)


def test_mpi(monkeypatch, tmp_path):
    # Open MPI would refuse a container's root user, and more ranks than cores.
    for name in "ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe":
        monkeypatch.setenv(f"OMPI_{name}", "1")
    (tmp_path / "fit.py").write_text(f"""
import json, manychain, line_fit
from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    with MPIPoolExecutor() as executor:
        model = manychain.Model(line_fit.PRIORS, loglike=line_fit.line_loglike, vectorized=False)
        spread = manychain.nested(model, executor=executor, **{SMALL})
        whole = manychain.nested(line_fit.line(), runs=2, executor=executor, live=500, seed=1)
    print(json.dumps([spread.log_evidence, whole.log_evidence]))
""")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    launch = ["mpiexec", "-n", "3", sys.executable, "-m", "mpi4py.futures", tmp_path / "fit.py"]
    done = subprocess.run(launch, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    here = manychain.nested(function_model(), **SMALL), manychain.nested(line(), runs=2, live=500, seed=1)
    assert json.loads(done.stdout) == [list(run.log_evidence) for run in here]


def dying(log, limit, p):
    """Logs each call, and kills its worker at call number `limit`."""
    with open(log, "ab", buffering=0) as file:
        file.write(b".")
        if file.tell() == limit:
            os._exit(1)
    return line_loglike(p)


def test_a_dead_worker_loses_no_finished_call(tmp_path):
    log = tmp_path / "calls"
    model = Model(PRIORS, loglike=partial(dying, log, 300), vectorized=False)
    with ProcessPoolExecutor(1) as executor, pytest.raises(BrokenExecutor, match="finished evaluations.*seed=1"):
        manychain.nested(model, executor=executor, **SMALL)
    with ProcessPoolExecutor(1) as executor:
        run = manychain.nested(model, executor=executor, **SMALL)
    broken = log.stat().st_size
    assert_same(run, manychain.nested(model, **SMALL))
    unbroken = log.stat().st_size - broken
    # One call died, and eight are made again to see that the function is the same.
    assert broken <= unbroken + 9


def test_kept_calls_are_dropped_if_the_function_has_changed():
    class Failing(ThreadPoolExecutor):
        def submit(self, *task):
            if len(calls) > 300 and not shift:
                raise BrokenExecutor
            return super().submit(*task)

    def loglike(p):
        calls.append(p)
        return line_loglike(p) + shift * p["m"]

    calls, shift, model = [], 0, Model(PRIORS, loglike=loglike, vectorized=False)
    with Failing(2) as executor:
        with pytest.raises(BrokenExecutor, match="finished evaluations"):
            manychain.nested(model, executor=executor, **SMALL)
        shift = 1
        assert_same(manychain.nested(model, executor=executor, **SMALL), manychain.nested(model, **SMALL))


def test_a_dead_worker_loses_no_finished_run(tmp_path):
    whole = manychain.nested(function_model(), **SMALL)
    loglike = partial(dying, tmp_path / "calls", whole.summary["evaluations"] + 200)
    model = Model(PRIORS, loglike=loglike, vectorized=False)
    with ProcessPoolExecutor(1) as executor, pytest.warns(manychain.SamplingWarning, match=r"seeds \[2, 3\] were lost"):
        run = manychain.nested(model, runs=3, executor=executor, out=tmp_path / "out", **SMALL)
    for kept in run, manychain.load(tmp_path / "out/seed-1"), manychain.load(tmp_path / "out/merged"):
        assert_same(kept, whole)


def failing(p):
    raise KeyError("no such table")


@pytest.mark.parametrize("runs", [None, 2])
def test_an_exception_comes_back_from_a_worker(runs):
    with ProcessPoolExecutor(2) as executor, pytest.raises(KeyError, match="(?s)no such table.*in failing") as caught:
        manychain.nested(Model(PRIORS, loglike=failing), executor=executor, runs=runs)
    assert set(caught.value.parameters) == {"m", "c", "sigma"}
