"""Checks `manychain sample` against the Inference Gym's posteriors, with default settings.

    python benches/peers/gym.py FOLDER [--only NAME,...] [OPTION...]

FOLDER holds reference/gym and data. Any further options go to the command.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from statistics import NormalDist
from typing import Any

from command import manychain, own_model


def targets(folder: Path) -> dict[str, list[object]]:
    """Each target's model and options, by the name of its file of truths."""

    def own(model: str, data: str, *settings: str) -> list[object]:
        assignments = [part for setting in settings for part in ("--set", setting)]
        return [*own_model(model, folder / data), *assignments]

    return {
        "banana": ["banana"],
        "ill_conditioned_gaussian": own("ill_conditioned", "reference/gym/ill_conditioned_gaussian.json"),
        "german_credit_logistic": own("credit", "data/german_credit.csv"),
        "german_credit_probit": own("credit_probit", "data/german_credit.csv"),
        "german_credit_sparse_logistic": own("credit_sparse", "data/german_credit.csv"),
        "item_response": own("item_response", "data/irt.csv"),
        "stochastic_volatility_sp500_small": own("volatility", "data/sp500.csv", "T=100"),
        "stochastic_volatility_log_sp500_small": own("volatility", "data/sp500.csv", "T=100", "LOG=1"),
        "stochastic_volatility_sp500": own("volatility", "data/sp500.csv"),
        "stochastic_volatility_log_sp500": own("volatility", "data/sp500.csv", "LOG=1"),
    }


def truths(folder: Path, name: str) -> dict[str, tuple[float, float, float]]:
    """The mean, the sd and the mean's error of each column."""
    published = json.loads((folder / "reference/gym" / f"{name}.json").read_text())
    found: dict[str, tuple[float, float, float]] = {}
    for block, figures in published["parameters"].items():
        rows = list(zip(figures["mean"], figures["sd"], figures["mcse_mean"], strict=True))
        names = [block] if len(rows) == 1 else [f"{block}[{i}]" for i in range(len(rows))]
        found |= dict(zip(["x", "y"] if name == "banana" else names, rows, strict=True))
    return found | {
        block: (exact["mean"], exact["sd"], 0.0) for block, exact in published.get("quadrature", {}).items()
    }


def report(
    name: str, summary: dict[str, Any], known: dict[str, tuple[float, float, float]], decimals: int
) -> tuple[bool, float]:
    """Prints a run's row against each column's true mean, sd and error. Gives its verdict, and the worst sd ratio."""
    pairs = [(summary["parameters"][column], truth) for column, truth in known.items()]
    worst = max(abs(ours["mean"] - mean) / math.hypot(ours["mcse"], error) for ours, (mean, _, error) in pairs)
    ratio = max((ours["sd"] / sd for ours, (_, sd, _) in pairs), key=lambda ratio: abs(math.log(ratio)))
    # Chance would pass this limit in one run of a thousand.
    limit = NormalDist().inv_cdf(1 - 0.0005 / len(pairs))
    least = min(ours["ess"] for ours, _ in pairs)
    figures = f"{summary['seconds']['total']:.{decimals}f} | {least:.0f} | {worst:.1f} ({limit:.1f}) | {ratio:.2f}"
    print(f"| {name} | {summary['sampler']} | {figures} | {'yes' if summary['trusted'] else 'NO'} |", flush=True)
    print(*summary["warnings"], sep="\n", end="\n" * bool(summary["warnings"]), file=sys.stderr)
    return worst < limit and summary["trusted"], ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    arguments, options = parser.parse_known_args()
    print("| Target | Sampler | Seconds | Least ESS | Worst z (limit) | Worst sd ratio | Trusted |")
    print("|---" * 7 + "|")
    all_right = True
    for name, model in targets(arguments.folder).items():
        if not any(name.endswith(wanted) for wanted in arguments.only.split(",")):
            continue
        summary = manychain("sample", *model, *options, *([] if "--seed" in options else ["--seed", 1])).summary
        all_right &= report(name, summary, truths(arguments.folder, name), decimals=1)[0]
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
