"""Checks `manychain sample` against ten posteriors of posteriordb, with default settings.

    python benches/peers/posteriordb.py FOLDER [--only NAME,...] [OPTION...]

FOLDER holds reference/posteriordb/NAME/data.json and truth.json. Any further options go to the command.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from command import ROOT, manychain, own_model
from gym import report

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
        known = {our_name(key): (own["mean"], own["sd"], own["mcse_mean"]) for key, own in truths["parameters"].items()}
        is_right, ratio = report(name, summary, known, decimals=2)
        all_right &= is_right and abs(ratio - 1) < 0.1
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
