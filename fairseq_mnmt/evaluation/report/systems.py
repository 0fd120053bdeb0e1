"""Tables on the systems themselves, and on how they were scored."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from fairseq_mnmt.evaluation.options import BUILT_IN
from fairseq_mnmt.evaluation.report.formats import Entry, Number, Record, Table, number
from fairseq_mnmt.evaluation.results import Results, SystemFacts

Vectors = Mapping[str, Sequence[float]]


def _cost(runs: Sequence[SystemFacts]) -> Record:
    minutes = [run.training_seconds / 60 for run in runs if run.training_seconds is not None]
    return {
        "parameters": number(runs[0].parameters, 0),
        "entries": number(runs[0].entries, 0),
        "training minutes": Number(fmean(minutes)) if minutes else None,
    }


def mean_costs(results: Results) -> dict[str, Record]:
    """By system."""
    return {
        name: _cost([run for run in results.systems if run.name == name])
        for name in results.run_counts
    }


def _decoding_text(settings: Mapping[str, object]) -> str:
    return ", ".join(
        key if value is True else f"{key} {value}"
        for key, value in settings.items()
        if key != "weights" and value is not None and value is not False
    ).replace("_", " ")


def system_table(results: Results) -> Table:
    records: list[Record] = [
        {
            "system": system.label,
            "seed": None if system.seed is None else str(system.seed),
            "architecture": system.arch or "folder of outputs",
            "pretrained": system.pretrained,
            **_cost([system]),
            "updates": number(system.updates, 0),
            "remedies": (" ".join(system.remedies) or "none") if system.arch else "unknown",
            "default search": system.drafted,
            "decoding": (system.entries is None and _decoding_text(system.decoding)) or None,
        }
        for system in results.systems
    ]
    note = "Remedies are the training flags that go beyond the papers' method."
    return Table.of_records("Systems", records, note)


def budget_table(results: Results) -> Table:
    records: list[Record] = [
        {
            "system": system.label,
            "pair": row.name,
            "seen": Number(row.seen, 0),
            "available": Number(row.available, 0),
            "epochs": Number(row.epochs, 2) if row.available else None,
            "% of budget": Number(100 * row.share),
        }
        for system in results.systems
        for row in system.budget
    ]
    return Table.of_records("Data budget", records, "Counts are segments.")


def signature_table(results: Results) -> Table:
    languages: dict[tuple[str, str], list[str]] = {}
    for name, metric in results.metrics.items():
        for language, signatures in results.signatures.items():
            languages.setdefault((metric.title, signatures[name]), []).append(language)
    rows = [[title, ", ".join(codes), text] for (title, text), codes in languages.items()]
    kind = "sacrebleu" if results.metrics.keys() <= {*BUILT_IN, "spbleu", "ter"} else "Metric"
    return Table(f"{kind} signatures", ["metric", "target languages", "signature"], rows)


def distance_table(vectors: Vectors, owner: str) -> Table:
    rows: list[list[Entry]] = [
        [language, *(Number(float(distance), 2) for distance in distances)]
        for language, distances in zip(vectors, cosine_distances(vectors), strict=True)
    ]
    return Table(f"Cosine distance between language vectors: {owner}", ["", *vectors], rows)


def unit_rows(vectors: Vectors) -> np.ndarray:
    """A vector of length zero, or one that is not finite, has no direction and becomes zero."""
    rows = np.array(list(vectors.values()), dtype=float)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, norms, out=np.zeros_like(rows), where=np.isfinite(norms) & (norms > 0))


def cosine_distances(vectors: Vectors) -> np.ndarray:
    """(languages, languages) in the mapping's order: 0 for the same direction, 2 for opposite."""
    rows = unit_rows(vectors)
    distances = np.clip(1 - rows @ rows.T, 0, 2)
    np.fill_diagonal(distances, 0)
    return distances
