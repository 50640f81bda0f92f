"""Runs manychain beside its peers on one machine, checks each answer, and prints every row's ratio.

    python benches/peers/compare.py FOLDER [--device cpu|gpu] [--only CASE,...]

FOLDER holds the data that docs/performance.md lists. First run `cargo build --release` and `pip install .`.
It exits with 1 if an answer is wrong.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

# Each case's module and function. Only the modules of the cases asked for are imported, and so only their peers.
ON_ANY_DEVICE = {
    "funnel": "beside_blackjax.funnel_rows",
    "gauss32": "beside_blackjax.gauss32_rows",
    "ensemble": "beside_blackjax.ensemble_rows",
    "elliptical": "beside_blackjax.elliptical_rows",
    "nss": "beside_blackjax.nested_rows",
    "gradients": "beside_blackjax.gradient_rows",
    "package": "package.text_rows",
    "per-gradient": "efficiency.per_gradient_rows",
}
CASES = ON_ANY_DEVICE | {
    "walkers": "beside_python.ensemble_rows",
    "evidences": "beside_python.evidence_rows",
    "nuts-rs": "efficiency.nuts_rs_rows",
    "workers": "package.worker_rows",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", help=f"some of {','.join(CASES)}")
    arguments = parser.parse_args()
    names = arguments.only.split(",") if arguments.only else ON_ANY_DEVICE if arguments.device == "gpu" else CASES
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; they are {', '.join(CASES)}")
    # JAX reads these when it is first imported.
    os.environ["JAX_PLATFORMS"] = "cuda" if arguments.device == "gpu" else "cpu"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print("| Case | manychain | Peer | Ratio | Target | Our answer |\n|---|---|---|---|---|---|")
    all_right = True
    for name in names:
        module, function = CASES[name].split(".")
        for row in getattr(importlib.import_module(module), function)(arguments.device, arguments.folder / "data"):
            print(row, flush=True)
            all_right &= row.is_right
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
