"""What checkpoints cost: whole commands of a few seconds, with `--out` and without. The least of three times counts.

    python benches/peers/overhead.py

A run with `--out` also streams its draws, so chains here spend their time in the warm-up.
"""

import tempfile
import time
from pathlib import Path

from command import manychain

REPEATS = 3
CASES: dict[str, list[object]] = {
    "funnel, coordinate": ["sample", "funnel", "--sampler", "coordinate", "--centring", "written", "--warmup", 60_000],
    "eight schools, NUTS": ["sample", "eight_schools", "--sampler", "nuts", "--chains", 4096, "--warmup", 1000],
    "gaussian, nested": ["nested", "gaussian", "--live", 1000, "--steps", 2000],
}


def seconds(arguments: list[object], **options: object) -> float:
    start = time.perf_counter()
    draws = ["--draws", 1] if arguments[0] == "sample" else []
    manychain(*arguments, *draws, device="cpu", precision="f32", seed=1, **options)
    return time.perf_counter() - start


def main() -> None:
    print("| Run | Seconds | With `--out` | Cost |\n|---|---|---|---|")
    for name, arguments in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            pairs = [(seconds(arguments), seconds(arguments, out=Path(folder, str(k)))) for k in range(REPEATS)]
        plain, saved = map(min, zip(*pairs, strict=True))
        print(f"| {name} | {plain:.2f} | {saved:.2f} | {saved / plain - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
