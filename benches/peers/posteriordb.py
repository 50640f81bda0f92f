"""Checks `manychain sample` against ten posteriors of posteriordb, with default settings.

    python benches/peers/posteriordb.py FOLDER [--only NAME,...] [OPTION...]

FOLDER holds reference/posteriordb/NAME/data.json and truth.json. Any further options go to the command.
"""

import argparse
import json
import math
import re
import sys
from pathlib import Path
from statistics import NormalDist

from command import ROOT, manychain, own_model

NAMES = sorted(path.stem for path in (ROOT / "examples/models/posteriordb").glob("*.model"))


def arguments_of(folder: Path, name: str) -> list[object]:
    return own_model(f"posteriordb/{name}", folder / "reference/posteriordb" / name / "data.json")


def our_name(published: str) -> str:
    """Indices start at 0 here, and the rows theta1 and theta2 are one matrix."""
    name = re.sub(r"(\d)\[", r"[\1,", published)
    return re.sub(r"(?<=[\[,])\d+", lambda index: str(int(index[0]) - 1), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(NAMES))
    arguments, options = parser.parse_known_args()
    options += [] if "--seed" in options else ["--seed", "1"]
    print("| Posterior | Sampler | Seconds | Least ESS | Worst z (limit) | Worst sd ratio | Trusted |")
    print("|---" * 7 + "|")
    all_right = True
    for name in arguments.only.split(","):
        summary = manychain("sample", *arguments_of(arguments.folder, name), *options).summary
        truths = json.loads((arguments.folder / "reference/posteriordb" / name / "truth.json").read_text())
        pairs = [(summary["parameters"][our_name(column)], truth) for column, truth in truths["parameters"].items()]
        worst = max(abs(own["mean"] - true["mean"]) / math.hypot(own["mcse"], true["mcse_mean"]) for own, true in pairs)
        ratio = max((own["sd"] / true["sd"] for own, true in pairs), key=lambda ratio: abs(math.log(ratio)))
        # Chance would pass this limit in one run of a thousand.
        limit = NormalDist().inv_cdf(1 - 0.0005 / len(pairs))
        least = min(own["ess"] for own, _ in pairs)
        all_right &= worst < limit and abs(ratio - 1) < 0.1 and summary["trusted"]
        figures = f"{summary['seconds']['total']:.2f} | {least:.0f} | {worst:.1f} ({limit:.1f}) | {ratio:.2f}"
        print(f"| {name} | {summary['sampler']} | {figures} | {'yes' if summary['trusted'] else 'NO'} |", flush=True)
        print(*summary["warnings"], sep="\n", end="\n" * bool(summary["warnings"]), file=sys.stderr)
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
