"""Real anesthetic, GetDist and ArviZ read a run's files, and agree with its summary."""

import json
import subprocess
from pathlib import Path

import anesthetic
import arviz
import getdist
import numpy as np
import pytest

BINARY = Path(__file__).resolve().parents[2] / "target" / "release" / "manychain"

LABELLED = """
data site, y from "sites.csv"
a[site] ~ normal(0, 3)  "\\alpha"
B[2, 2] ~ normal(0, 1)
phi ~ uniform(0, 2 * pi) periodic
derived logL = exp(a["New York"] / 10)
y ~ normal(a[site] + cos(phi) / 10, 1)
"""


def run(folder, *arguments):
    (folder / "labelled.model").write_text(LABELLED)
    (folder / "sites.csv").write_text('site,y\nNew York,1\n"Köln, #2*",2\nNew York,1.5\n', encoding="utf-8")
    command = [BINARY, *arguments, "--device", "cpu", "--seed", "1", "--json", "--out", "out"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def means(summary):
    return {index: found["mean"] for index, (name, found) in enumerate(summary["parameters"].items()) if name != "phi"}


@pytest.mark.parametrize("model", ["line", "excluded", "wedding_cake", "labelled.model"])
def test_anesthetic_and_getdist_read_a_nested_run(tmp_path, model):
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


@pytest.mark.parametrize("command", ["sample", "nested"])
def test_arviz_reads_pointwise_likelihoods_and_predictions(tmp_path, command):
    run(tmp_path, command, "labelled.model", "--pointwise", "--predictive")
    data = arviz.from_netcdf(tmp_path / "out" / "run.nc")
    observed, posterior = data["observed_data"]["y"].values, data["posterior"]
    centres = posterior["a"].values[..., [0, 1, 0]] + np.cos(posterior["phi"].values)[..., None] / 10
    assert list(observed) == [1, 2, 1.5]
    expected = -0.5 * (observed - centres) ** 2 - 0.5 * np.log(2 * np.pi)
    assert np.allclose(data["log_likelihood"]["y"].values, expected, atol=1e-9)
    noise = data["posterior_predictive"]["y"].values - centres
    assert abs(noise.mean()) < 0.05 and abs(noise.std() - 1) < 0.05
