"""Runs the manychain command, and measures it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "target" / "release" / "manychain"


@dataclass
class Run:
    summary: dict[str, Any]
    wall_seconds: float
    peak_megabytes: float

    @property
    def sampling_seconds(self) -> float:
        return float(self.summary["seconds"]["sampling"])


def manychain(*arguments: object, **options: object) -> Run:
    flags = [part for name, value in options.items() for part in ("--" + name.replace("_", "-"), str(value))]
    start = time.perf_counter()
    command = [str(BINARY), *map(str, arguments), *flags, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stderr
        output, messages = process.stdout.read(), process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{messages}")
    return Run(json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1000)


def own_model(name: str, data: Path) -> list[object]:
    """The arguments for a model of examples/models."""
    return [ROOT / "examples" / "models" / f"{name}.model", "--data", data]


@contextmanager
def written_model(source: str, **data: Any) -> Iterator[Path]:
    """A model file that reads NumPy arrays from data.json beside it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(json.dumps({name: array.tolist() for name, array in data.items()}))
        model = Path(folder, "written.model")
        model.write_text(f'data {", ".join(data)} from "data.json"\n{source}\n')
        yield model
