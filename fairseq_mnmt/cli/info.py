"""`mnmt info`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import fields
from datetime import timedelta
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING

from tabulate import tabulate

from fairseq_mnmt.data.budget import format_budget
from fairseq_mnmt.data.store import MANIFEST, Store
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell

if TYPE_CHECKING:
    from fairseq_mnmt.checkpoints.summary import ModelSummary
    from fairseq_mnmt.models.network import Network

Facts = dict[str, str]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="MODEL|DATA", help="a model or a data folder")


def run(args: Namespace) -> None:
    if (args.path / MANIFEST).exists():
        _print_data(Store(args.path))
    else:
        _print_model(args.path)


def _print_data(store: Store) -> None:
    facts = {"languages": _listed(store.languages), "directions": _listed(store.directions)}
    _print_facts(facts | {"vocabulary": _pieces(store.vocabulary)})
    rows = [
        (table.split, _listed(table.columns), len(next(iter(table.columns.values()))))
        for table in store.tables
    ]
    print("\n" + tabulate(rows, ["set", "languages", "lines"], intfmt=","))


def _print_model(path: Path) -> None:
    # These import torch, which a data folder has no need of.
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
    from fairseq_mnmt.checkpoints.summary import ModelSummary
    from fairseq_mnmt.decoding.loading import is_model, summary_of

    if not path.is_dir():
        checkpoint = Checkpoint.load(path)
        network = checkpoint.network()
        summary, details = ModelSummary.of(checkpoint, network), _network_facts(network)
    elif is_model(path):
        summary, details = summary_of(path), {}
    else:
        raise MnmtError(f"{path} is neither a model nor a folder made by `mnmt prepare`.")
    _print_facts(_model_facts(summary) | details)
    if summary.card.budget:
        print("\n" + format_budget(summary.card.budget))


def _model_facts(summary: "ModelSummary") -> Facts:
    card = summary.card
    possible = [pair for pair in permutations(card.languages, 2) if pair[1] in card.targets]
    duration = timedelta(seconds=round(summary.training_seconds))
    facts = {
        "architecture": summary.arch,
        "languages": _listed(card.languages),
        "produces": _listed(card.targets),
        "supervised": _listed(card.supervised),
        "zero-shot": f"{len(set(possible) - set(card.supervised))} directions",
        "remedies": " ".join(card.remedies) or "none",
        "vocabulary": _pieces(card.vocabulary),
        "training": f"{summary.updates:,} updates in {duration}",
    }
    if card.validations:
        last = card.validations[-1]
        facts["validation"] = (
            f"loss {last['loss']:.2f}, BLEU {last['bleu']:.1f} at update {last['update']:,}"
        )
    return facts | {"parameters": f"{summary.parameters:,}"}


def _network_facts(network: "Network") -> Facts:
    counts, options = network.parameter_counts(), network.options
    owned = [f"{owner} {count:,}" for owner, count in sorted(counts.by_owner.items())]
    flags = [
        spell(field.name) if value is True else f"{spell(field.name)} {value}"
        for field in fields(options)
        if (value := getattr(options, field.name)) != field.default or field.name == "model_size"
    ]
    return {
        "architecture": " ".join([network.arch, *flags]),
        "shared": f"{counts.shared:,}",
        "per language": _listed(owned),
        "active": f"{counts.active:,} in one direction",
    }


def _pieces(vocabulary: Vocabulary) -> str:
    added = [f"{len(segmenter):,} for {code}" for code, segmenter in vocabulary.added.items()]
    return _listed([f"{len(vocabulary.shared):,} shared pieces", *added])


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "none"


def _print_facts(facts: Facts) -> None:
    for name, value in facts.items():
        print(f"{name:14}{value}")
