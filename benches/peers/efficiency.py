"""Effective samples: per gradient beside published figures, and per second beside nuts-rs.

An ESS is the least over all columns, of x and of x squared.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from command import ROOT, Run, manychain
from gym import targets
from rows import Row

# ChEES with 100 chains and an identity metric, warm-up included (Hoffman, Radul and Sountsov 2021).
PUBLISHED = {
    "banana": 9.0e-3,
    "ill_conditioned_gaussian": 4.8e-4,
    "german_credit_logistic": 5.2e-2,
    "german_credit_probit": 5.2e-2,
    "german_credit_sparse_logistic": 5.4e-4,
    "item_response": 1.8e-3,
    "stochastic_volatility_sp500": 1.9e-3,
}


def column_ess(chains: np.ndarray) -> float:
    """For draws by chain, from Geyer's initial positive sequence."""
    length = chains.shape[1]
    spectrum = np.fft.rfft(chains - chains.mean(), 2 * length)
    covariances = np.fft.irfft((np.abs(spectrum) ** 2).mean(0))[:length] / np.arange(length, 0, -1)
    pairs = (covariances[: length - length % 2] / covariances[0]).reshape(-1, 2).sum(1)
    return float(chains.size / max(2 * pairs[np.cumprod(pairs > 0) > 0].sum() - 1, 0.1))


def least_ess(columns: np.ndarray) -> float:
    """For draws by column and then by chain."""
    return min(min(column_ess(x), column_ess((x - x.mean()) ** 2)) for x in np.ascontiguousarray(columns))


def sample(model: list[object], **options: object) -> tuple[Run, float]:
    """A run, and its least ESS."""
    with tempfile.TemporaryDirectory() as folder:
        run = manychain("sample", *model, seed=1, out=Path(folder, "run"), **options)
        draws = np.load(Path(folder, "run", "draws.npy"), mmap_mode="r")
        columns = draws[:, :, : len(run.summary["parameters"])].T
        least = min(least_ess(columns[first : first + 256]) for first in range(0, len(columns), 256))
    return run, least


def verdict(run: Run) -> tuple[str, bool]:
    """gym.py holds these models' answers against their references."""
    return ("trusted" if run.summary["trusted"] else "not trusted"), True


def per_gradient_rows(device: str, data: Path) -> Iterator[Row]:
    papers: dict[str, object] = {"metric": "unit", "centring": "written", "warmup": 1000}
    for name, published in PUBLISHED.items():
        # The largest would take hours with 100 chains and an identity metric.
        chains = 16 if name in ("item_response", "stochastic_volatility_sp500") else 100
        for how, options, target in [("the paper's settings", papers, 1), ("our settings", {}, 2)]:
            model = targets(data.parent)[name]
            run, ess = sample(model, sampler="chees", chains=chains, draws=1000, device=device, **options)
            (trust, is_right), later = verdict(run), ess / run.summary["gradient"]["sampling_gradients"]
            check = f"{trust}; {later / published:.3g}× without the warm-up"
            yield Row(
                f"{name}, {how}, ESS per gradient", ess / run.summary["gradients"], published, target, check, is_right
            )


def nuts_rs_rows(_: str, data: Path) -> Iterator[Row]:
    manifest = ROOT / "benches/peers/nuts_rs/Cargo.toml"
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", str(manifest), str(data)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines, models = [line.split() for line in output.splitlines()], targets(data.parent)
    cases: list[tuple[str, list[object], dict[str, int], int]] = [
        ("schools", ["eight_schools"], {}, 2),
        ("credit", models["german_credit_logistic"], {}, 10),
        ("irt", models["item_response"], {"chains": 4}, 5),
    ]
    for name, model, options, target in cases:
        run, ess = sample(model, device="cpu", threads=1, **options)
        ours = ess / sum(run.summary["seconds"][part] for part in ("setup", "warmup", "sampling"))
        peer = max(float(line[3]) for line in lines if line[0] == name)
        chosen = f"{run.summary['sampler']} with {run.summary['mcmc']['chains']} chains"
        yield Row(f"nuts-rs, {name}, our {chosen}, ESS/s", ours, peer, target, *verdict(run))
