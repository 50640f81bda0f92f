"""Bayesian sampling with thousands of chains or live points at once, on any GPU or CPU.

model = manychain.Model(source, data={"x": x, "y": y})
run = manychain.nested(model)        # run.log_evidence, run["m"], run.to_anesthetic()
fit = manychain.sample(model)        # fit["m"] is (chain, draw); fit.to_arviz()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import InputError, SamplingWarning, __version__, devices

__all__ = [
    "Draws", "Estimate", "Flow", "InputError", "LogDensity", "Model", "Run", "SamplingWarning", "__version__",
    "compare", "devices", "load", "merge", "models", "nested", "resume", "sample",
]  # fmt: skip

if TYPE_CHECKING:
    from ._flow import Flow
    from ._model import LogDensity, Model, models
    from ._run import Draws, Estimate, Run, compare, load, merge
    from ._sampling import nested, resume, sample
else:
    # The command imports this package too, and would wait longer for NumPy than for most runs.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'manychain' has no attribute {name!r}")
        modules = (import_module(module, __name__) for module in ("._model", "._run", "._sampling"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__
