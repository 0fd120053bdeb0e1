"""Train one translation model for many languages with fairseq, and measure every direction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_mnmt.api.evaluate import evaluate
    from fairseq_mnmt.api.prepare import prepare
    from fairseq_mnmt.api.score import score
    from fairseq_mnmt.api.train import train
    from fairseq_mnmt.decoding.translator import Translator
    from fairseq_mnmt.errors import MnmtError

__version__ = "0.3.0"
__all__ = ["MnmtError", "Translator", "evaluate", "prepare", "score", "train"]

# Imported on first use, so that commands which need no model do not wait for torch.
_HOMES = {
    "MnmtError": "errors",
    "Translator": "decoding.translator",
    **{name: f"api.{name}" for name in ("evaluate", "prepare", "score", "train")},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
