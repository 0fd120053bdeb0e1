"""`mnmt_prepend` and `mnmt_emb`: the target language as a token, or as a vector on the source."""

from dataclasses import dataclass

from torch import Tensor

from fairseq_mnmt.flags import flag
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.bank import TOKEN
from fairseq_mnmt.models.plain import Signal
from fairseq_mnmt.models.schemes.base import VECTOR
from fairseq_mnmt.models.schemes.sharing import Sharing, SharingOptions


@dataclass
class PrependOptions(SharingOptions):
    token_side: str = flag(
        "encoder",
        "where the language token goes: encoder or decoder",
        choices=["encoder", "decoder"],
    )


class Prepend(Sharing, archs=["mnmt_prepend", "mnmt_shared"]):
    Options = PrependOptions
    options: PrependOptions

    def build(self) -> None:
        super().build()
        if not self.options.language_tokens:  # Or else those are its tokens.
            self.add_embeddings(self.languages)

    def signal(self, direction: Direction) -> Signal:
        if self.options.language_tokens:
            return Signal()
        token = self.bank.get(VECTOR, direction.target)
        if self.options.token_side == "decoder":
            return Signal(target_start=token)
        return Signal(source_token=token)

    def vectors(self) -> dict[str, Tensor]:
        name = TOKEN if self.options.language_tokens else VECTOR
        return {language: self.bank.get(name, language) for language in self.languages}


class Emb(Sharing, archs=["mnmt_emb"]):
    def build(self) -> None:
        super().build()
        self.add_embeddings(self.languages)

    def signal(self, direction: Direction) -> Signal:
        return Signal(source_offset=self.bank.get(VECTOR, direction.target))

    def vectors(self) -> dict[str, Tensor]:
        return self.own_vectors()
