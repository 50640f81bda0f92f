"""Real anesthetic, GetDist and ArviZ read a run's files, and agree with its summary.

The tests hold for ArviZ 0.23 and 1.x.
"""

import io
import json
import subprocess
from pathlib import Path

import anesthetic
import arviz
import getdist
import numpy as np
import pandas
import pytest
from anesthetic.samples import merge_nested_samples

BINARY = Path(__file__).resolve().parents[2] / "target" / "release" / "manychain"
IS_OLD = arviz.__version__.startswith("0.")

LABELLED = """
data site, y from "sites.csv"
a[site] ~ normal(0, 3)  "\\alpha"
B[2, 2] ~ normal(0, 1)
phi ~ uniform(0, 2 * pi) periodic
derived logL = exp(a["New York"] / 10)
y ~ normal(a[site] + cos(phi) / 10, 1)
"""


def command(folder, *arguments):
    return subprocess.run([BINARY, *arguments], cwd=folder, check=True, capture_output=True).stdout.decode()


def run(folder, *arguments, seed=1, out="out"):
    (folder / "labelled.model").write_text(LABELLED)
    (folder / "sites.csv").write_text('site,y\nNew York,1\n"Köln, #2*",2\nNew York,1.5\n', encoding="utf-8")
    return json.loads(command(folder, *arguments, "--device", "cpu", "--seed", str(seed), "--json", "--out", out))


def merged(folder, *arguments, option, values):
    """Merges runs that differ in their seeds and in one option, into `out`."""
    for seed, value in enumerate(values):
        run(folder, *arguments, option, str(value), seed=seed, out=f"part{seed}")
    parts = [f"part{seed}" for seed in range(len(values))]
    return json.loads(command(folder, "merge", *parts, "--json", "--out", "out"))


def means(summary):
    return {index: found["mean"] for index, (name, found) in enumerate(summary["parameters"].items()) if name != "phi"}


@pytest.mark.parametrize("model", ["line", "excluded", "wedding_cake", "labelled.model"])
@pytest.mark.parametrize("is_merged", [False, True])
def test_anesthetic_and_getdist_read_a_nested_run(tmp_path, model, is_merged):
    if is_merged:
        summary = merged(tmp_path, "nested", model, option="--live", values=[200, 300, 500])
        parts = [anesthetic.read_chains(str(tmp_path / f"part{seed}" / "run")) for seed in range(3)]
        assert merge_nested_samples(parts).logZ() == pytest.approx(summary["log_evidence"]["mean"], abs=1e-9)
    else:
        summary = run(tmp_path, "nested", model, "--live", "500")
    for name in ["run", "run.csv"]:
        samples = anesthetic.read_chains(str(tmp_path / "out" / name))
        assert len(samples) == summary["nested"]["points"]
        assert samples.logZ() == pytest.approx(summary["log_evidence"]["mean"], abs=1e-9)
        assert samples.D_KL() == pytest.approx(summary["nested"]["information"], abs=1e-9)
        for index, mean in means(summary).items():
            assert samples.iloc[:, index].mean() == pytest.approx(mean, abs=1e-9)
    np.random.seed(1)
    # Each side's sd comes from 1,000 simulations, and so is good to 2.2%.
    assert samples.logZ(1000).std() == pytest.approx(summary["log_evidence"]["sd"], rel=0.13)

    found = getdist.loadMCSamples(str(tmp_path / "out" / "run"), no_cache=True).getMeans()
    for index, mean in means(summary).items():
        assert found[index] == pytest.approx(mean, abs=1e-9)


@pytest.mark.parametrize("draws", [200, 201])
def test_arviz_reads_chains_and_has_the_same_diagnostics(tmp_path, draws):
    summary = run(tmp_path, "sample", "labelled.model", "--chains", "4", "--draws", str(draws), "--steps", "1")
    posterior = arviz.from_netcdf(tmp_path / "out" / "run.nc")["posterior"]
    assert list(posterior["a_dim_0"].values) == ["New York", "Köln, #2*"]
    streamed = np.load(tmp_path / "out" / "draws.npy")
    for name, column, values in [("a[New York]", 0, posterior["a"][..., 0]), ("B[1,0]", 4, posterior["B"][..., 1, 0])]:
        ours, values = summary["parameters"][name], values.values
        assert np.array_equal(streamed[:, :, column].T, values)
        assert ours["rhat"] == pytest.approx(arviz.rhat(values), rel=1e-7)
        assert ours["ess"] == pytest.approx(arviz.ess(values, method="bulk"), rel=1e-7)
        assert ours["ess_tail"] == pytest.approx(arviz.ess(values, method="tail", prob=(0.05, 0.95)), rel=1e-7)
        assert ours["mcse"] == pytest.approx(arviz.mcse(values), rel=1e-7)
    found = getdist.loadMCSamples(str(tmp_path / "out" / "run"), no_cache=True).getMeans()
    assert found[0] == pytest.approx(means(summary)[0], abs=1e-9)


def test_arviz_reads_the_statistics_of_nuts(tmp_path):
    summary = run(tmp_path, "sample", "labelled.model", "--sampler", "nuts", "--chains", "4", "--draws", "500")
    stats = arviz.from_netcdf(tmp_path / "out" / "run.nc")["sample_stats"]
    assert stats["diverging"].values.sum() == summary["gradient"]["divergences"]
    assert stats["acceptance_rate"].values.mean() == pytest.approx(summary["gradient"]["acceptance"])
    assert stats["tree_depth"].shape == stats["energy"].shape == (4, 500)


@pytest.mark.parametrize("kind", ["sample", "nested"])
def test_arviz_reads_pointwise_likelihoods_and_predictions(tmp_path, kind):
    run(tmp_path, kind, "labelled.model", "--pointwise", "--predictive")
    data = arviz.from_netcdf(tmp_path / "out" / "run.nc")
    observed, posterior = data["observed_data"]["y"].values, data["posterior"]
    centres = posterior["a"].values[..., [0, 1, 0]] + np.cos(posterior["phi"].values)[..., None] / 10
    assert list(observed) == [1, 2, 1.5]
    expected = -0.5 * (observed - centres) ** 2 - 0.5 * np.log(2 * np.pi)
    assert np.allclose(data["log_likelihood"]["y"].values, expected, atol=1e-9)
    noise = data["posterior_predictive"]["y"].values - centres
    assert abs(noise.mean()) < 0.05 and abs(noise.std() - 1) < 0.05


def test_arviz_has_the_same_diagnostics_of_merged_chains(tmp_path):
    arguments = ["sample", "labelled.model", "--sampler", "nuts", "--chains", "4"]
    summary = merged(tmp_path, *arguments, option="--draws", values=[300, 600])
    data = arviz.from_netcdf(tmp_path / "out" / "run.nc")
    ours, values = summary["parameters"]["a[New York]"], data["posterior"]["a"].sel(a_dim_0="New York").values
    assert values.shape == (12, 300)
    assert ours["rhat"] == pytest.approx(arviz.rhat(values), rel=1e-7)
    assert ours["mcse"] == pytest.approx(arviz.mcse(values), rel=1e-7)
    first, second = (part["step_size"] for part in summary["merged"]["runs"])
    assert list(data["sample_stats"]["step_size"].values[:, 0]) == [first] * 4 + [second] * 8
    assert data["sample_stats"]["diverging"].values.sum() == summary["gradient"]["divergences"]
    table = pandas.read_csv(io.StringIO(command(tmp_path, "export", "out")), float_precision="round_trip")
    assert np.array_equal(table.pivot(index="chain", columns="draw", values="a[New York]"), values)


@pytest.mark.parametrize("kind", [["nested"], ["sample"], ["sample", "--sampler", "pathfinder"]])
def test_every_run_opens_in_arviz_with_its_observed_data(tmp_path, kind):
    summary = run(tmp_path, *kind, "labelled.model")
    data = arviz.from_netcdf(tmp_path / "out" / "run.nc")
    assert list(data["observed_data"]["y"].values) == [1, 2, 1.5]
    assert data["posterior"].attrs["inference_library"] == "manychain"
    ours, theirs = summary["parameters"]["a[New York]"], arviz.summary(data, kind="stats").loc["a[New York]"]
    # Resampling 4,000 draws moves a mean by 1.6% of the sd, and ArviZ rounds to two digits.
    assert float(theirs["mean"]) == pytest.approx(ours["mean"], abs=0.06 * ours["sd"] + 0.05)


def loo_of(folder, name):
    command(folder, "export", name, "--pointwise", "--out", f"{name}.nc")
    data = arviz.from_netcdf(folder / f"{name}.nc")
    return arviz.loo(data, pointwise=True, reff=1.0)


def figures(loo):
    """elpd, its error and p_loo. ArviZ 1 renamed them, and divides that one variance by n - 1."""
    if IS_OLD:
        return loo.elpd_loo, loo.se, loo.p_loo
    return loo.elpd, loo.se * np.sqrt(1 - 1 / loo.n_data_points), loo.p


def test_arviz_has_the_same_leave_one_out(tmp_path):
    # With 2,500 draws both smooth a tail of exactly 150. Slices repeat no draw, which ArviZ 0.23 would cut from it.
    for name in ["line", "line_informed"]:
        run(tmp_path, "sample", name, "--sampler", "coordinate", "--chains", "4", "--draws", "625", out=name)
    ours = json.loads(command(tmp_path, "compare", "line", "line_informed", "--json"))["runs"]
    theirs = {found["name"]: loo_of(tmp_path, found["name"]) for found in ours}
    table = arviz.compare(theirs, **({} if IS_OLD else {"round_to": "none"}))
    for found in ours:
        own, loo = found["loo"], theirs[found["name"]]
        assert (own["elpd"], own["se"], own["p_loo"]) == pytest.approx(figures(loo), abs=1e-6)
        assert own["largest_pareto_k"] == pytest.approx(float(loo.pareto_k.max()), abs=1e-6)
        difference, row = found["elpd_difference"], table.loc[found["name"]]
        assert (-difference["mean"], difference["sd"]) == pytest.approx((abs(row["elpd_diff"]), row["dse"]), abs=1e-6)


def test_arviz_has_nearly_the_same_leave_one_out_of_a_nested_run(tmp_path):
    run(tmp_path, "nested", "line_informed")
    ours = json.loads(command(tmp_path, "compare", "out", "--json"))["runs"][0]["loo"]
    # The file has 4,000 of the draws, with which an elpd is good to about 0.05.
    assert (ours["elpd"], ours["se"], ours["p_loo"]) == pytest.approx(figures(loo_of(tmp_path, "out")), abs=0.15)
