"""Likelihoods in Python."""

import os
import signal
import threading

import manychain
import numpy as np
import pytest
from line_fit import LOG_EVIDENCE, MEANS, PRIORS, X, Y, assert_line, line_loglike
from manychain import InputError, Model

pytestmark = pytest.mark.filterwarnings("ignore::manychain.SamplingWarning")
FREE = ["auto", "coordinate", "hit-and-run", "block", "ensemble", "stretch", "metropolis", "tempering"]


def inside(p):
    assert (np.abs(p["m"]) < 5).all() and (p["sigma"] > 0).all() and (p["sigma"] < 10).all()
    return line_loglike(p)


def slopes(p):
    m, c, sigma = (np.asarray(p[name])[..., None] for name in ("m", "c", "sigma"))
    z = (Y - m * X - c) / sigma
    return {"m": (z * X / sigma).sum(-1), "c": (z / sigma).sum(-1), "sigma": ((z * z - 1) / sigma).sum(-1)}


@pytest.mark.parametrize("sampler", FREE)
def test_a_batch_function_serves_every_sampler_without_gradients(sampler):
    assert_line(manychain.sample(Model(PRIORS, loglike=inside), sampler=sampler, seed=1))


@pytest.mark.parametrize("sampler", ["nuts", "chees", "hmc"])
@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_gradient_serves_the_others(sampler, is_paired):
    given = dict(loglike=lambda p: (inside(p), slopes(p)), gradient=True) if is_paired else {}
    model = Model(PRIORS, **given or dict(loglike=inside, gradient=slopes))
    assert model.check()["gradient_error"] < 1e-6
    assert_line(manychain.sample(model, sampler=sampler, seed=1))


def test_a_scalar_function_gives_the_same_run_as_a_batch_one():
    batch, scalar = (
        manychain.nested(Model(PRIORS, loglike=line_loglike, vectorized=vectorized), live=100, seed=1)
        for vectorized in (True, False)
    )
    assert_line(scalar)
    np.testing.assert_allclose(scalar.points["m"], batch.points["m"])


def test_float32_works_and_refining_is_right():
    run = manychain.nested(Model(PRIORS, loglike=lambda p: inside(p).astype(np.float32)), refine=True, seed=1)
    assert_line(run)
    assert abs(run.refined_log_evidence.mean - LOG_EVIDENCE) < 4 * run.refined_log_evidence.sd
    assert run.summary["evaluations"] < 1_000_000


def test_arrays_keep_their_shapes_and_fixed_values_come_too():
    def loglike(p):
        count = len(p["a"])
        assert {name: value.shape for name, value in p.items()} == {"a": (count,), "w": (count, 2, 3), "k": (count,)}
        p["w"] -= np.arange(6).reshape(2, 3) * p["k"][:, None, None]
        return -0.5 * (p["w"] ** 2).sum(axis=(1, 2))

    model = Model("a ~ normal(0, 1)\nk ~ normal(0, 1)\nw[2, 3] ~ normal(0, 1)", fix={"k": 2}, loglike=loglike)
    run = manychain.sample(model, seed=1)
    np.testing.assert_allclose(run["w"].mean(axis=(0, 1)), np.arange(6).reshape(2, 3), atol=0.05)


def of_array(x):
    return line_loglike(dict(zip(MEANS, np.moveaxis(x, -1, 0), strict=True)))


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_prior_transform_may_work_in_place(vectorized, tmp_path):
    def transform(u):
        u *= 10
        u[..., :2] -= 5
        return u

    model = Model(loglike=of_array, prior_transform=transform, names=list(MEANS), vectorized=vectorized)
    run = manychain.nested(model, live=200, seed=1, out=tmp_path)
    assert_line(run)
    np.testing.assert_allclose(manychain.load(tmp_path).points["m"], 10 * run.points["unit_cube[0]"] - 5)
    with pytest.raises(InputError, match="in its cube"):
        model.log_density([0.7, 0.6, 0.1])
    flow = run.flow(steps=100, seed=1)
    assert flow.draw(1000, seed=1)["m"].mean() == pytest.approx(MEANS["m"], abs=0.05)
    run.report(tmp_path / "own.html", flow=flow)
    manychain.load(tmp_path).report(tmp_path / "loaded.html")
    assert (tmp_path / "own.html").stat().st_size > (tmp_path / "loaded.html").stat().st_size


def test_a_bare_density_starts_from_a_small_ball():
    def log_density(x):
        return np.where((x[:, 2] > 0) & (x[:, 2] < 10), of_array(np.abs(x) * [0, 0, 1] + x * [1, 1, 0]), -np.inf)

    starts = [2, 1, 1] + 1e-4 * np.random.default_rng(1).normal(size=(32, 3))
    run = manychain.sample(Model(log_density=log_density, ndim=3, vectorized=True), starts=starts, seed=1)
    assert_line(run, {"m": "x[0]", "c": "x[1]", "sigma": "x[2]"})
    assert len(run["x"]) == 32
    with pytest.raises(InputError, match="improper"):
        manychain.nested(Model(log_density=log_density, ndim=3))


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("start", [manychain.nested, manychain.sample])
def test_an_exception_comes_back_with_its_point(start, vectorized):
    seen = []

    def loglike(p):
        seen.append(p)
        return line_loglike(p) if len(seen) < 1000 else 1 / 0

    with pytest.raises(ZeroDivisionError, match="called with {'m':") as caught:
        start(Model(PRIORS, loglike=loglike, vectorized=vectorized), threads=4, seed=1, steps=20)
    assert len(seen) == 1000
    np.testing.assert_array_equal(caught.value.parameters["m"], seen[-1]["m"])


@pytest.mark.parametrize(
    "loglike, message",
    [
        (lambda p: p["m"][:, None], r"must return the shape \(\d+,\) here, but returned \(\d+, 1\)"),
        (lambda p: p["m"].sum(), "vectorized=False"),
        (lambda p: p["m"][1:], "must return the shape"),
        (lambda p: None, "real numbers, but returned None"),
        (lambda p: p["m"] * 1j, "real numbers"),
        (lambda p: p["m"] * np.nan, "0 or NaN at all"),
    ],
)
def test_a_wrong_answer_is_refused(loglike, message):
    with pytest.raises(InputError, match=message):
        manychain.nested(Model(PRIORS, loglike=loglike))


def test_a_function_that_mixes_its_rows_is_not_trusted():
    model = Model(PRIORS, loglike=lambda p: line_loglike(p) - np.log(len(p["m"])))
    run = manychain.sample(model, warmup=50, draws=50, seed=1)
    assert not run.trusted and any("does not repeat" in warning for warning in run.warnings)


def test_the_function_runs_on_the_calling_thread_and_runs_may_overlap():
    def fit(results):
        def loglike(p):
            assert threading.get_ident() == own
            return line_loglike(p)

        own = threading.get_ident()
        results.append(manychain.nested(Model(PRIORS, loglike=loglike), live=200, seed=1).log_evidence)

    results = []
    threads = [threading.Thread(target=fit, args=(results,)) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join(60) for thread in threads]
    assert len(results) == 3 and len(set(results)) == 1


def test_ctrl_c_stops_it_and_the_run_resumes_to_the_same_end(tmp_path):
    calls = []

    def loglike(p):
        calls.append(None)
        if len(calls) == 300:
            os.kill(os.getpid(), signal.SIGINT)
        return line_loglike(p)

    model = Model(PRIORS, loglike=loglike)
    with pytest.raises(KeyboardInterrupt, match="manychain.resume"):
        manychain.nested(model, live=200, seed=1, out=tmp_path, checkpoint_every=0)
    assert len(calls) == 300
    with pytest.raises(InputError, match="was a function"):
        manychain.resume(tmp_path)
    resumed, whole = manychain.resume(tmp_path, model), manychain.nested(model, live=200, seed=1)
    np.testing.assert_array_equal(resumed.points["m"], whole.points["m"])
    with pytest.raises(InputError, match="was a function"):
        manychain.sample(manychain.load(tmp_path).model)
    assert manychain.resume(tmp_path, model).summary == resumed.summary
    with pytest.raises(InputError, match="has changed"):
        manychain.resume(tmp_path, Model(PRIORS, loglike=lambda p: 1.1 * line_loglike(p)))


@pytest.mark.parametrize("options", [{}, {"precision": "f32"}, {"sampler": "pathfinder"}])
@pytest.mark.parametrize("name", ["eight_schools", "line"])
def test_finished_chains_resume_with_their_own_model(name, options, tmp_path):
    run = manychain.sample(name, seed=1, out=tmp_path, **options)
    assert manychain.resume(tmp_path, Model(name)).parameters == run.parameters


def test_a_fixed_value_has_its_parameters_shape():
    model = Model("a ~ normal(0, 1)\nb[3] ~ normal(0, 1)", fix={"b": 2}, loglike=lambda p: p["b"].sum(axis=1))
    assert model.log_density([0]).likelihood == 6
    with pytest.raises(InputError, match="`fix` is for priors in text"):
        Model(log_density=sum, names=["a", "b"], fix={"a": 1})


def test_a_long_run_is_announced_in_its_first_calls(capsys):
    calls = []

    def loglike(p):
        calls.append(p)
        return 0.0 if len(calls) < 300 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        manychain.nested(Model("x[12] ~ normal(0, 1)", loglike=loglike, vectorized=False))
    assert "may evaluate the likelihood at about 1,500,000 points" in capsys.readouterr().err
