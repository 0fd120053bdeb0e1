"""The commands that describe a model or a data folder: `mnmt info` and `mnmt vectors`."""

import logging
from collections.abc import Collection, Sequence, Sized
from dataclasses import dataclass, fields
from datetime import timedelta
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING

from tabulate import tabulate

from fairseq_mnmt.data.card import MOST_ROWS, format_budget
from fairseq_mnmt.data.store import MANIFEST, Store, StoredTable
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MOST_LISTED, MnmtError, listed
from fairseq_mnmt.flags import REQUIRED, flag, spell

if TYPE_CHECKING:
    from fairseq_mnmt.data.card import ModelSummary
    from fairseq_mnmt.models.network import Network

logger = logging.getLogger(__name__)

Facts = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class InfoOptions:
    path: Path = flag(REQUIRED, "a model or a data folder", names="MODEL|DATA")
    all: bool = flag(False, "list every language, direction and corpus")


@dataclass(frozen=True, kw_only=True)
class VectorsOptions:
    model: Path = flag(REQUIRED, "a checkpoint, a --save-dir or an export", names="MODEL")
    destdir: Path | None = flag(None, "also write the table, a heat map and a 2-D plot here", "DIR")


def run_vectors(options: VectorsOptions) -> None:
    from fairseq_mnmt.decoding.translator import Translator
    from fairseq_mnmt.evaluation.report.formats import plain
    from fairseq_mnmt.evaluation.report.systems import distance_table

    summary = Translator.load(options.model, device="cpu").model.summary
    if len(summary.language_vectors) < 2:
        raise MnmtError(
            f"{options.model} ({summary.arch}) has no language vectors to compare. "
            "Models of mnmt_prepend, mnmt_emb and mnmt_cpg with several languages have them."
        )
    print(plain(distance_table(summary.language_vectors, summary.arch)))
    if options.destdir:
        from fairseq_mnmt.evaluation.report.figures import write_vectors  # matplotlib is slow.

        write_vectors(summary.language_vectors, summary.arch, options.destdir)
        logger.info(f"Wrote the table, heat-map.svg and plot.svg to {options.destdir}")


def run_info(options: InfoOptions) -> None:
    page = _Page(options.all)
    if (options.path / MANIFEST).exists():
        _print_data(Store(options.path), page)
    else:
        _print_model(options.path, page)
    if page.is_shortened:
        print("\nThis is a summary. Add --all to see everything.")


@dataclass
class _Page:
    """Decides what is too long to show, and remembers whether anything was."""

    shows_all: bool
    is_shortened: bool = False

    def fits(self, items: Sized, most: int) -> bool:
        fits = self.shows_all or len(items) <= most
        self.is_shortened |= not fits
        return fits

    def listed(self, items: Collection[object]) -> str:
        return listed(items, None if self.fits(items, MOST_LISTED) else MOST_LISTED) or "none"


def _print_data(store: Store, page: _Page) -> None:
    facts = {"languages": page.listed(store.languages), "directions": page.listed(store.directions)}
    _print_facts(facts | {"vocabulary": _pieces(store.vocabulary, page)})
    if page.fits(store.tables, MOST_ROWS):
        rows = [(_name(each), page.listed(each.columns), _lines(each)) for each in store.tables]
        print("\n" + tabulate(rows, ["set", "languages", "lines"], intfmt=","))
    else:
        print("\n" + _format_splits(store.tables))


def _format_splits(tables: Sequence[StoredTable]) -> str:
    rows = []
    for split in dict.fromkeys(table.split for table in tables):
        members = [table for table in tables if table.split == split]
        languages = {language for table in members for language in table.columns}
        sizes = list(map(_lines, members))
        rows.append((split, len(members), len(languages), sum(sizes), min(sizes), max(sizes)))
    return tabulate(rows, ["set", "corpora", "languages", "lines", "fewest", "most"], intfmt=",")


def _name(table: StoredTable) -> str:
    """With its settings, if it has its own."""
    if not (use := table.use) or not use.name:
        return table.split
    weight = [f"weight {use.weight:g}"] if use.weight else []
    return f"{table.split} {use.name} ({', '.join([*use.directions, *weight])})"


def _lines(table: StoredTable) -> int:
    return len(next(iter(table.columns.values())))


def _print_model(path: Path, page: _Page) -> None:
    from fairseq_mnmt.decoding.dictionary_model import DictionaryModel
    from fairseq_mnmt.decoding.translator import Translator, is_export, is_model

    if path.is_dir() and not is_model(path):
        raise MnmtError(f"{path} is neither a model nor a folder made by `mnmt prepare`.")
    model = Translator.load(path, device="cpu").model
    facts = _model_facts(summary := model.summary, page)
    if isinstance(model, DictionaryModel):
        facts = {name: facts[name] for name in ("architecture", "languages", "supervised")}
        others = sum(len(hops) > 1 for hops in model.dictionary.routes.values())
        facts["zero-shot"] = f"{others:,} directions, through other languages"
        facts["entries"] = f"{summary.parameters:,}"
    elif not is_export(path):  # An export does without torch.
        from fairseq_mnmt.decoding.checkpoint_models import Ensemble

        networks = model.networks(min(model.directions)) if isinstance(model, Ensemble) else ()
        facts |= _network_facts(networks[0], page) if len(networks) == 1 else {}
    _print_facts(facts)
    if budget := summary.card.budget:
        print("\n" + format_budget(budget, whole=page.fits(budget, MOST_ROWS)))


def _model_facts(summary: "ModelSummary", page: _Page) -> Facts:
    card = summary.card
    possible = [pair for pair in permutations(card.languages, 2) if pair[1] in card.targets]
    duration = timedelta(seconds=round(summary.training_seconds))
    facts = {
        "architecture": summary.arch,
        "languages": page.listed(card.languages),
        "produces": page.listed(card.targets),
        "supervised": page.listed(card.supervised),
        "zero-shot": f"{len(set(possible) - set(card.supervised)):,} directions",
        "remedies": " ".join(card.remedies) or "none",
        "vocabulary": _pieces(card.vocabulary, page),
        "training": f"{summary.updates:,} updates in {duration}",
    }
    if card.drafted:
        facts["search"] = card.drafted
    if card.pretrained:
        facts["pretrained"] = str(card.pretrained)
        if not card.pretrained.supervised_is_known:
            facts["zero-shot"] = "unknown, as is what it was pretrained on"
    if card.validations:
        last = card.validations[-1]
        facts["validation"] = (
            f"loss {last['loss']:.2f}, BLEU {last['bleu']:.1f} at update {last['update']:,}"
        )
    return facts | {"parameters": f"{summary.parameters:,}"}


def _network_facts(network: "Network", page: _Page) -> Facts:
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
        "per language": page.listed(owned),
        "active": f"{counts.active:,} in one direction",
    }


def _pieces(vocabulary: Vocabulary, page: _Page) -> str:
    added = [f"{len(segmenter):,} for {code}" for code, segmenter in vocabulary.added.items()]
    return page.listed([f"{len(vocabulary.shared):,} shared pieces", *added])


def _print_facts(facts: Facts) -> None:
    for name, value in facts.items():
        print(f"{name:14}{value}")
