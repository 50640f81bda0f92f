"""Effective samples: per gradient beside published figures, and per second beside nuts-rs.

    python benches/peers/efficiency.py FOLDER per-gradient|nuts-rs

FOLDER holds reference/gym and data. An ESS is the least over all columns, of x and of x squared.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from command import ROOT, Run, manychain
from gym import targets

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


def per_gradient(folder: Path) -> None:
    print("| Target | Published | Their settings | Ratio | Our ChEES | Ratio |\n|---|---|---|---|---|---|")
    for name, published in PUBLISHED.items():
        cells = []
        # The largest would take hours with 100 chains and an identity metric.
        chains = 16 if name in ("item_response", "stochastic_volatility_sp500") else 100
        settings: list[dict[str, object]] = [
            {"metric": "unit", "centring": "written", "warmup": 1000, "draws": 1000},
            {"draws": 1000},
        ]
        for options in settings:
            run, ess = sample(targets(folder)[name], sampler="chees", chains=chains, device="cpu", **options)
            rate = ess / run.summary["gradients"]
            cells.append(f"{rate:.1e} | {rate / published:.1f}×")
        print(f"| {name} | {published:.1e} | {' | '.join(cells)} |", flush=True)


def beside_nuts_rs(folder: Path) -> None:
    manifest = ROOT / "benches/peers/nuts_rs/Cargo.toml"
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", str(manifest), str(folder / "data")]
    lines = [
        line.split()
        for line in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    ]
    models = targets(folder)
    cases: list[tuple[str, list[object], dict[str, int], int]] = [
        ("schools", ["eight_schools"], {}, 2),
        ("credit", models["german_credit_logistic"], {}, 10),
        ("irt", models["item_response"], {"chains": 4}, 5),
    ]
    print("| Case | Sampler | manychain, ESS/s | nuts-rs, ESS/s | Ratio | Target |\n|---|---|---|---|---|---|")
    for name, model, options, target in cases:
        run, ess = sample(model, device="cpu", threads=1, **options)
        ours = ess / sum(run.summary["seconds"][part] for part in ("setup", "warmup", "sampling"))
        peer = max(float(line[3]) for line in lines if line[0] == name)
        label = f"{name}, {run.summary['mcmc']['chains']} chains | {run.summary['sampler']}"
        print(f"| {label} | {ours:.3g} | {peer:.3g} | {ours / peer:.1f}× | {target}× |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", choices=["per-gradient", "nuts-rs"])
    arguments = parser.parse_args()
    (per_gradient if arguments.table == "per-gradient" else beside_nuts_rs)(arguments.folder)
