"""The rows beside BlackJAX, in float32. `data` holds german_credit.csv and irt.csv."""

from collections.abc import Iterator
from pathlib import Path

import blackjax_side
import numpy as np
import targets
from command import manychain, own_model, written_model
from efficiency import sample
from rows import Row, gauss32, moment_check


def funnel_rows(device: str, _: Path) -> Iterator[Row]:
    gpu = [(64, "doubling", 100), (4096, "doubling", 300), (65536, "doubling", 300), (65536, "stepping-out", 50)]
    for chains, interval, target in gpu if device == "gpu" else [(64, "doubling", 10), (64, "stepping-out", 3)]:
        # BlackJAX's defaults: width 1, and 10 doublings or a bracket of 10 widths.
        cap, draws = 10 if interval == "doubling" else 9, 20_000 if chains == 64 else 1000
        run = manychain(
            "sample", "funnel", sampler="coordinate", precondition="none", interval=interval, max_expansions=cap,
            chains=chains, warmup=100, draws=draws, device=device, precision="f32", seed=1,
        )  # fmt: skip
        rates = chains * draws / run.sampling_seconds, blackjax_side.funnel(chains, interval)
        yield Row(f"funnel, {interval}, {chains} chains, sweeps/s", *rates, target, *moment_check(run.summary, "v", 3))


def gauss32_rows(device: str, _: Path) -> Iterator[Row]:
    for chains, target in [(4096, 10), (65536, 10)] if device == "gpu" else [(128, 2)]:
        with gauss32() as model:
            run = manychain(
                "sample", model, sampler="hit-and-run", covariance=model.with_name("data.json"), chains=chains,
                warmup=10, draws=2000 if chains == 128 else 100, device=device, precision="f32", seed=1,
            )  # fmt: skip
        rates = run.summary["slice_steps"] / run.sampling_seconds, blackjax_side.gauss32(chains)
        yield Row(
            f"gauss32, hit-and-run, {chains} chains, steps/s", *rates, target, *moment_check(run.summary, "x[0]", 1)
        )


def ensemble_rows(device: str, _: Path) -> Iterator[Row]:
    walkers, target = (4096, 10) if device == "gpu" else (128, None)
    with gauss32() as model:
        run = manychain("sample", model, sampler="ensemble", chains=walkers, device=device, precision="f32", seed=1)
    rates = run.summary["slice_steps"] / run.sampling_seconds, blackjax_side.ensemble_gauss32(walkers)
    yield Row(
        f"gauss32, ensemble, {walkers} walkers, steps/s (NumPyro)",
        *rates,
        target,
        *moment_check(run.summary, "x[0]", 1),
    )


def elliptical_rows(device: str, _: Path) -> Iterator[Row]:
    chains, (mean, covariance) = 4096 if device == "gpu" else 128, targets.gp_posterior()
    source = f"f[64] ~ mvnormal(0, prior)\ny ~ normal(f, {targets.GP_NOISE})"
    with written_model(source, prior=targets.GP_PRIOR, y=targets.GP_OBSERVED) as model:
        options = {"sampler": "elliptical", "chains": chains, "warmup": 50, "draws": 200, "precision": "f32", "seed": 1}
        runs = {side: manychain("sample", model, device=side, **options) for side in {device, "cpu"}}
    rates = {side: run.summary["slice_steps"] / run.sampling_seconds for side, run in runs.items()}
    # BlackJAX does not finish on a GPU, so there the peer is our own CPU backend.
    peer, target = (rates["cpu"], 10) if device == "gpu" else (blackjax_side.elliptical_gp(chains), 2)
    check = moment_check(runs[device].summary, "f[0]", float(np.sqrt(covariance[0, 0])), float(mean[0]))
    yield Row(f"Gaussian process, elliptical, {chains} chains, steps/s", rates[device], peer, target, *check)


def nested_rows(device: str, data: Path) -> Iterator[Row]:
    models: dict[str, tuple[list[object], float]] = {
        "line": (["line"], targets.line_log_evidence()),
        "gauss16": (["gaussian"], targets.GAUSS16_LOG_EVIDENCE),
        "credit": (own_model("credit", data / "german_credit.csv"), targets.CREDIT_LOG_EVIDENCE),
    }
    cpu = [("line", 1000, 15, 5), ("gauss16", 200, 48, 5), ("credit", 256, 50, None)]
    gpu = [("line", 1000, 15, 10), ("line", 100_000, 15, 5), ("gauss16", 1000, 48, 10), ("gauss16", 32768, 48, 8)]
    for name, live, steps, target in [*gpu, ("credit", 4096, 50, 10)] if device == "gpu" else cpu:
        (model, truth), seeds = models[name], 5 if name == "credit" else 15
        options = {"live": live, "steps": steps, "device": device, "precision": "f32"}
        runs = [manychain("nested", *model, seed=seed, **options) for seed in range(seeds)]
        peer_seconds, peer_cold, peer_values = blackjax_side.nested(name, live, steps, seeds, data)
        errors = np.array([run.summary["log_evidence"]["mean"] for run in runs]) - truth
        ours, peers = (float(np.sqrt(np.mean(np.square(e)))) for e in (errors, np.array(peer_values) - truth))
        claimed = float(np.mean([run.summary["log_evidence"]["sd"] for run in runs]))
        check = f"ln Z off by {ours:.2f} rms (claimed {claimed:.2f}; BlackJAX {peers:.2f})", ours < 2 * claimed
        seconds = float(np.median([run.sampling_seconds for run in runs]))
        yield Row(f"nested {name}, {live} live, s", seconds, peer_seconds, target, *check, is_rate=False)
        cold, cold_target = float(np.median([run.wall_seconds for run in runs])), 30 if device == "cpu" else None
        yield Row("the same from a cold start, s", cold, peer_cold, target and cold_target, "", True, is_rate=False)


def gradient_rows(device: str, data: Path) -> Iterator[Row]:
    # Each with a column, its true mean, and BlackJAX's ESS per gradient with many chains under NUTS and ChEES.
    models: dict[str, tuple[list[object], str, float, dict[str, float]]] = {
        "schools": (["eight_schools"], "mu", 4.397, {"nuts": 0.036}),
        "credit": (own_model("credit", data / "german_credit.csv"), "w[0]", -0.7351, {"nuts": 0.035, "chees": 0.11}),
        "irt": (own_model("item_response", data / "irt.csv"), "delta", 0.0741, {"chees": 0.0085}),
    }
    pairs = [("nuts", "schools"), ("nuts", "credit"), ("chees", "credit")]
    cpu = [
        *((*pair, chains, 3) for pair in pairs for chains in (4, 128, 4096)),
        ("chees", "irt", 4, 0),
        ("chees", "irt", 32, 0),
    ]
    gpu = [("nuts", "schools", 4096, 50), ("nuts", "credit", 4096, 8), ("chees", "credit", 128, 15)]
    gpu += [
        ("chees", "credit", 4096, 5),
        ("chees", "credit", 65536, 4),
        ("chees", "irt", 128, 3),
        ("chees", "irt", 1024, 4),
    ]
    for sampler, name, chains, target in gpu if device == "gpu" else cpu:
        model, column, mean, peer_efficiency = models[name]
        draws = 100 if chains > 1000 else 500 if name == "irt" else 2000
        options = {"sampler": sampler, "chains": chains, "draws": draws}
        run, ess = sample(model, device=device, precision="f32", **options)
        gradients, found = run.summary["gradient"]["sampling_gradients"], run.summary["parameters"][column]
        check = f"{ess / gradients:.3f} ESS per gradient (BlackJAX {peer_efficiency[sampler]})"
        # The truths come from long runs, with errors of their own of up to 0.01 sd.
        is_right = abs(found["mean"] - mean) < 4 * np.hypot(found["mcse"], 0.01 * found["sd"])
        rates = gradients / run.sampling_seconds, blackjax_side.gradient_sampler(sampler, name, chains, data)
        yield Row(f"{sampler}, {name}, {chains} chains, gradients/s", *rates, target, check, is_right)
