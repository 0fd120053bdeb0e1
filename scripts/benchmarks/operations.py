"""What an update dispatches to a GPU, counted on the meta device, which takes the same paths."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from fairseq.optim.adam import Adam
from torch.utils._python_dispatch import TorchDispatchMode

from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import EOS, Vocabulary
from fairseq_mnmt.languages import parse_directions
from fairseq_mnmt.models import precision
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training import muon
from fairseq_mnmt.training.adam import fused_step
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.update import Updater

ARCHS = ("mnmt_prepend", "mnmt_emb", "mnmt_attn", "mnmt_dec", "mnmt_cpg")
_DIRECTIONS = parse_directions("en-de,de-en,en-fr,fr-en,en-cs,cs-en,de-fr,cs-de")


class _Counting(TorchDispatchMode):
    """Views count too, and so does what the host does with tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter[str]()

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts[function.overloadpacket.__name__] += 1
        return function(*args, **(kwargs or {}))


@patch.object(muon, "has_bfloat16", lambda _: True)
@patch.object(precision, "_autocast_dtype", lambda _: torch.bfloat16)
def count(arch: str, **options: Any) -> dict[str, list[Counter[str]]]:
    """For each optimizer, the operations of one mini-batch and of eight, at `base` in bfloat16."""
    vocabulary = Vocabulary(train_segmenter(["the quick brown fox jumps over the dog"] * 5, 285))
    with torch.device("meta"):
        network = Network(
            arch, {"model_size": "base", **options}, vocabulary, ["cs", "de", "en", "fr"]
        )
    updater = Updater(network, Loss(0.1), pass_tokens=10**6, clip_norm=1.0)
    steps = {
        "Adam": partial(fused_step, Adam(network.parameters())),
        "Muon": muon.Muon(network.parameters(), 0.01, 0.9, (0.9, 0.98), 0.1).step,
    }
    batches = [
        Batch.of(way, *torch.full((2, 3, 9 + place), EOS), random=torch.Generator())
        for place, way in enumerate(_DIRECTIONS)
    ]

    def update(some: Sequence[Batch], step: Any) -> Counter[str]:
        with _Counting() as counting:
            updater.update(some, step)
        return counting.counts

    update(batches, lambda: [step() for step in steps.values()])  # It makes their states.
    return {name: [update(batches[:n], step) for n in (1, 8)] for name, step in steps.items()}


def operations(*_: object) -> None:
    """An update over four languages, with its optimizer."""
    print("\n### Operations in an update\n\n| | 1 mini-batch | 8 | ratio |\n|---|--:|--:|--:|")
    for arch, rotary in [*((arch, False) for arch in ARCHS), (ARCHS[0], True)]:
        for optimizer, counts in count(arch, rotary=rotary).items():
            one, eight = (each.total() for each in counts)
            name = f"{arch}, {optimizer}" + ", rotary" * rotary
            print(f"| {name} | {one:,} | {eight:,} | {eight / one:.2f} |", flush=True)
