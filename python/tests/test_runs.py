"""Models in text, from Python."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import manychain
import numpy as np
import pandas as pd
import pytest
from line_fit import LINE, MEANS, X, Y, assert_line, command, line
from manychain import InputError, Model
from manychain._options import ChainOptions, NestedOptions

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore::manychain.SamplingWarning")


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_known_answers(device):
    run = manychain.nested(line(), live=1000, seed=1, device=device)
    assert_line(run)
    assert run.summary["device"]["kind"] == device
    # Its draws need no weights, and its points do.
    assert run["sigma"].mean() == pytest.approx(MEANS["sigma"], abs=0.02)
    assert run.points["sigma"] @ run.weights == pytest.approx(run.parameters["sigma"]["mean"])
    assert_line(manychain.sample(line(), sampler="nuts", seed=1, device=device))


@pytest.mark.parametrize("start, options", [("nested", {"live": 300}), ("sample", {"sampler": "chees", "chains": 20})])
def test_one_seed_gives_the_commands_draws(start, options, tmp_path):
    (tmp_path / "fit.model").write_text(LINE)
    pd.DataFrame({"x": X, "y": Y}).to_csv(tmp_path / "points.csv", index=False)
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    inputs = [tmp_path / "fit.model", "--data", tmp_path / "points.csv"]
    printed = command(start, *inputs, *flags, "--seed", 5, "--out", tmp_path / "run")
    run = getattr(manychain, start)(line(), seed=5, threads=3, **options)
    assert run.parameters == printed["parameters"]
    np.testing.assert_array_equal(run["m"], manychain.load(tmp_path / "run")["m"])


@pytest.mark.parametrize("start, options", [("nested", NestedOptions), ("sample", ChainOptions)])
def test_every_option_of_the_command_is_here(start, options):
    text = subprocess.run([sys.executable, "-m", "manychain", start, "-h"], capture_output=True, text=True).stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ {2,6}--([a-z-]+)", text, re.MULTILINE)}
    assert flags and flags - set(options.__annotations__) <= {"data", "set", "fix", "json", "block", "covariance"}
    assert getattr(manychain, start)("line", **dict.fromkeys(options.__annotations__) | {"seed": 1}).trusted


def test_options_that_are_not_plain_numbers():
    small = dict(warmup=20, draws=20, seed=np.int64(1))
    moves = manychain.sample(line(), sampler="ensemble", moves={"kde": 1, "global": 3}, **small).summary["moves"]
    assert {name: move["share"] for name, move in moves.items()} == {"kde": 0.25, "global": 0.75}
    assert manychain.sample(line(), blocks=[["m", "c"]], **small).summary["sampler"] == "block"
    starts = {"m": [1, 2], "c": 0, "sigma": 1}
    assert len(manychain.sample(line(), precondition=np.eye(3), starts=starts, **small)["m"]) == 2


@pytest.mark.parametrize(
    "options, kind, message",
    [
        ({"chains": -1}, InputError, "`chains` must be a whole number from 0 up, not -1"),
        ({"chains": 2.5}, InputError, "`chains` must be a whole"),
        ({"sampler": "nutz"}, InputError, "must be one of auto, coordinate"),
        ({"sampler": "nuts", "width": 1}, InputError, "`width` is a setting of these samplers only"),
        ({"device": "tpu"}, InputError, "the devices are"),
        ({"threads": 0}, InputError, "`threads` must be from 1"),
        ({"starts": [[1, 2]]}, InputError, r"shape \(n, 3\)"),
        ({"pointwise": True}, InputError, "need `out`"),
        ({"chians": 4}, TypeError, "no option `chians`"),
    ],
)
def test_bad_options(options, kind, message):
    with pytest.raises(kind, match=message):
        manychain.sample(line(), **options)


def test_a_slip_names_its_line_and_a_doubtful_run_warns():
    with pytest.raises(ValueError, match="(?s)sigm.*model:2:"):
        Model("sigma ~ halfnormal(1)\n1 ~ normal(0, sigm)")
    with pytest.warns(manychain.SamplingWarning, match="not trusted"):
        manychain.sample(line(), warmup=1, draws=4, seed=1)


def test_draws_share_the_runs_memory_and_outlive_it():
    run = manychain.sample("eight_schools", chains=8, warmup=50, draws=30, seed=1)
    draws, before = run["mu"], run["mu"].copy()
    assert draws.shape == (8, 30) and np.shares_memory(draws, run.points["mu"]) and not draws.flags.writeable
    np.testing.assert_array_equal(run["theta"][..., 2], run["theta[2]"])
    assert run.stats["lp"].shape == (8, 30)
    del run
    manychain.sample("eight_schools", chains=8, warmup=50, draws=30, seed=2)
    np.testing.assert_array_equal(draws, before)


def test_other_threads_run_meanwhile_and_ctrl_c_leaves_a_checkpoint(tmp_path):
    def interrupt():
        while not (tmp_path / "checkpoint.bin").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    options = dict(sampler="coordinate", chains=64, warmup=10_000, draws=10, seed=1)
    with pytest.raises(KeyboardInterrupt, match="manychain.resume"):
        manychain.sample("funnel", out=tmp_path, **options)
    np.testing.assert_array_equal(manychain.resume(tmp_path)["v"], manychain.sample("funnel", **options)["v"])


def test_saving_pickling_merging_and_comparing(tmp_path):
    runs, folders = [manychain.nested(line(), live=500, seed=seed) for seed in (1, 2)], [tmp_path / "a", tmp_path / "b"]
    runs[0].save(folders[0])
    assert pickle.loads(pickle.dumps(runs[0])).summary == manychain.load(folders[0]).summary
    assert_line(manychain.merge([folders[0], runs[1]]))
    with pytest.raises(InputError, match="seed"):
        manychain.merge([runs[0], runs[0]])
    with pytest.raises(InputError, match="never overwrites"):
        runs[1].save(folders[0])
    level = manychain.nested(Model(LINE, {"x": X, "y": Y}, fix={"m": 0.001}), seed=1, out=folders[1])
    assert manychain.compare(folders) == command("compare", *folders)
    assert "sloped" in str(manychain.compare({"sloped": runs[0], "level": level}))


def test_a_flow_is_saved_and_scores_its_own_draws(tmp_path):
    model = line()
    flow = manychain.nested(model, seed=1).flow(seed=1, steps=300)
    draws = flow.draw(2000, seed=1)
    assert draws["m"].mean() == pytest.approx(MEANS["m"], abs=0.02) and draws["root"].shape == (2000,)
    flow.save(tmp_path / "flow.json")
    loaded = manychain.Flow.load(tmp_path / "flow.json", model)
    np.testing.assert_array_equal(loaded.log_density(draws), flow.log_density(draws))


@pytest.mark.parametrize("start", [manychain.nested, manychain.sample])
def test_other_libraries_agree_with_the_summary(start):
    source = 'data g, y\ns ~ uniform(0, 5) "\\sigma"\na[g] ~ normal(0, 2)\ny ~ normal(a[g], s)'
    run = start(Model(source, {"g": ["<b>", "x y"] * 10, "y": Y}), seed=1)
    found = run.parameters["s"]
    exact, near = pytest.approx(found["mean"]), pytest.approx(found["mean"], abs=0.1 * found["sd"])
    assert run.to_pandas()["s"].mean() == near and list(run.to_pandas()) == ["s", "a[<b>]", "a[x y]"]
    assert run.to_anesthetic()["s"].mean() == exact
    samples = run.to_getdist()
    assert samples.mean("s") == exact and samples.ranges.getUpper("s") == 5 and samples.parLabel("s") == "\\sigma"
    data = run.to_arviz(pointwise=True, predictive=True)
    assert float(data.posterior["s"].mean()) == near and list(data.posterior["a_dim_0"].values) == ["<b>", "x y"]
    np.testing.assert_array_equal(data.observed_data["y"], Y)
    assert data.log_likelihood["y"].shape == data.posterior_predictive["y"].shape
    if run.log_evidence:
        assert run.to_anesthetic().logZ() == pytest.approx(run.log_evidence.mean)
    assert "a[&lt;b&gt;]" in run._repr_html_() and "<b>" not in run._repr_html_() and "Trusted" in repr(run)


def test_the_notebook_runs():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/line.ipynb", as_version=4)
    assert "Trusted" in str(nbclient.NotebookClient(notebook, timeout=120).execute().cells)


@pytest.mark.parametrize("page", ["README.md", "python.md", "from-blackjax.md", "from-dynesty.md", "from-emcee.md"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / ("" if page == "README.md" else "docs") / page).read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    runs = [value for value in names.values() if isinstance(value, manychain.Run)]
    assert runs and all(run.summary["evaluations"] > 0 for run in runs)
