"""The flags of every command that translates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairseq_mnmt.decoding.options import MODEL_HELP, EngineOptions
from fairseq_mnmt.flags import REQUIRED, Prefix, flag, to_keywords

if TYPE_CHECKING:
    from fairseq_mnmt.decoding.translator import Translator


@dataclass(frozen=True, kw_only=True)
class OpenOptions(EngineOptions):
    model: Prefix = flag(REQUIRED, MODEL_HELP, names="MODEL")


def open_model(options: OpenOptions) -> "Translator":
    from fairseq_mnmt.decoding.translator import Translator  # Here, so that --help need not wait.

    return Translator.load(options.model, **to_keywords(EngineOptions, options))
