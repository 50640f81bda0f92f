"""Measures how time and memory grow when a run is made ten times larger.

python benches/peers/growth.py [--device cpu|gpu]
"""

import argparse
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from command import Run, manychain


def best(run: Callable[[Path], Run]) -> Run:
    """The quickest of three, each with a fresh folder to write in."""

    def once() -> Run:
        with tempfile.TemporaryDirectory() as folder:
            return run(Path(folder))

    return min((once() for _ in range(3)), key=lambda result: result.wall_seconds)


def regression(folder: Path, rows: int) -> Path:
    """It is not linear, or the compiler would fold the rows away."""
    with (folder / "rows.csv").open("w") as table:
        table.write("x,y\n")
        table.writelines(f"{math.cos(i):.6f},{math.exp(math.cos(i)) + math.sin(i * i):.6f}\n" for i in range(rows))
    model = folder / "rows.model"
    model.write_text('data x, y from "rows.csv"\nm ~ normal(0, 5)\ns ~ halfnormal(5)\ny ~ normal(exp(m * x), s)\n')
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device

    def run(*arguments: object, **options: object) -> Run:
        return manychain(*arguments, device=device, seed=1, **options)

    cases: list[tuple[str, int, Callable[[int, Path], Run]]] = [
        ("live points, line", 100_000, lambda n, _: run("nested", "line", live=n)),
        ("chains, funnel", 4096, lambda n, _: run("sample", "funnel", chains=n, warmup=50, draws=20)),
        ("draws, line", 4000, lambda n, _: run("sample", "line", draws=n)),
        ("draws, line, with --out", 70_000, lambda n, folder: run("sample", "line", draws=n, out=folder / "run")),
        ("warm-up, line", 10_000, lambda n, _: run("sample", "line", warmup=n, draws=100)),
        ("data rows", 100_000, lambda n, folder: run("sample", regression(folder, n), chains=16, warmup=50, draws=50)),
    ]
    print("| Ten times the | From | Seconds | Ratio | Peak MB | Ratio |\n|---|---|---|---|---|---|")
    for name, size, case in cases:
        small, large = (best(lambda folder: case(n, folder)) for n in (size, 10 * size))  # noqa: B023
        seconds = (
            f"{small.wall_seconds:.2f} to {large.wall_seconds:.2f} | {large.wall_seconds / small.wall_seconds:.1f}"
        )
        memory = f"{small.peak_megabytes:.0f} to {large.peak_megabytes:.0f}"
        print(f"| {name} | {size:,} | {seconds} | {memory} | {large.peak_megabytes / small.peak_megabytes:.1f} |")

    print("\n| Default run with --out | Warm-up and sampling, s | Draws, diagnostics and files, s |\n|---|---|---|")
    for command in ["nested line", "nested gaussian", "sample line", "sample eight_schools", "sample gaussian"]:
        times = best(lambda folder: run(*command.split(), out=folder / "run")).summary["seconds"]  # noqa: B023
        sampling = times["warmup"] + times["sampling"]
        print(f"| {command} | {sampling:.3f} | {times['total'] - times['setup'] - sampling:.3f} |")


if __name__ == "__main__":
    main()
