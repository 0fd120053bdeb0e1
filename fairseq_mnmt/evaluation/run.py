"""The whole evaluation: from systems and test sets to results."""

import gc
from collections.abc import Sequence
from importlib.metadata import version

from fairseq_mnmt.corpus.corpora import warn_if_no_table
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.destdir import open_destdir
from fairseq_mnmt.evaluation.entrants import Entrant
from fairseq_mnmt.evaluation.groups import USUAL_COLUMNS, Column, score_column
from fairseq_mnmt.evaluation.language_check import LanguageCheck
from fairseq_mnmt.evaluation.layout import OUTPUTS
from fairseq_mnmt.evaluation.metrics.checked import choose_metrics
from fairseq_mnmt.evaluation.metrics.tokenizers import Pieces
from fairseq_mnmt.evaluation.notes import empty_columns, notes_on_runs, notes_on_text
from fairseq_mnmt.evaluation.outputs import file_content, foreign_outputs
from fairseq_mnmt.evaluation.results import Evaluation, MetricFacts, Results
from fairseq_mnmt.evaluation.roster import Roster
from fairseq_mnmt.evaluation.scoring import Judge, Scored
from fairseq_mnmt.evaluation.settings import EvaluateSettings
from fairseq_mnmt.evaluation.similarity import Encoder
from fairseq_mnmt.evaluation.summaries import compare_with_english, summarise
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.progress import progress

_OVER_WORDS = "sacrebleu's tokenizer for each target language"


def evaluate(
    entrants: Sequence[Entrant], settings: EvaluateSettings
) -> tuple[Results, list[Scored]]:
    """Translate, keep the outputs in `settings.destdir`, and score them."""
    metrics = choose_metrics(settings.metrics, settings.metric_flags)
    columns = list(map(Column.parse, settings.columns_of_table or USUAL_COLUMNS))
    pieces = Pieces.read(spm) if (spm := settings.metric_flags.spm) else None
    needs_encoder = Evaluation.SIMILARITY in settings.evaluations
    encoder = Encoder(settings.encoder, settings.device) if needs_encoder else None
    roster = _admit(entrants, settings)
    if roster.first_segmentation and not pieces:
        pieces = Pieces(*roster.first_segmentation)

    labels = [entrant.label for entrant in entrants]
    runs = sorted(roster.runs, key=lambda run: labels.index(run.facts.label))
    cases = [case for run in runs for case in run.cases]
    check = LanguageCheck(roster.languages if settings.restrict_langid else None)
    with progress("scoring", len(cases), "directions") as advance:
        scored = Judge(roster.suites, metrics, check, pieces, encoder).score(runs, advance)
    suites, evaluations = settings.suites, list(Evaluation)
    scored.sort(
        key=lambda x: (
            suites.index(x.cell.suite),
            evaluations.index(x.cell.evaluation),
            x.cell.route,
        )
    )

    results = Results(
        release=version("fairseq_mnmt"),
        test_sets={c.test_set.name: len(c.test_set.segments[c.route[0]]) for c in cases},
        segmentation=pieces.description if pieces else _OVER_WORDS,
        langid_languages=check.languages if check.restricted else None,
        signatures={
            code: {metric.name: metric.signature(code) for metric in metrics}
            for code in sorted({case.route[-1] for case in cases})
        },
        systems=[run.facts for run in runs],
        summaries=[],
        cells=[each.cell for each in scored],
        notes=list(notes_on_runs(runs)),
        metrics={each.name: MetricFacts(each.title, each.lower_is_better) for each in metrics},
        encoder=settings.encoder if encoder else None,
    )
    for name, suite in roster.suites.items():
        own = [each for each in scored if each.cell.suite == name]
        notes = [*notes_on_text(suite, runs, settings), *_sum_up(results, own, columns, roster)]
        results.notes.extend(f"{name}: {note}" if name else note for note in notes)
    results.notes.extend(empty_columns(settings.columns_of_table or (), results))
    return results, scored


def _sum_up(
    results: Results, scored: Sequence[Scored], columns: Sequence[Column], roster: Roster
) -> list[str]:
    """Add one suite's means to the results, and return the notes on them."""
    systems = list(results.run_counts)
    summaries, notes = summarise(scored, systems)
    results.summaries.extend(summaries)
    for column in columns:
        results.groups.extend(score_column(column, scored, systems, roster.languages))
    for system in systems:
        results.pivot_comparisons.extend(compare_with_english(scored, system))
    return notes


def _admit(entrants: Sequence[Entrant], settings: EvaluateSettings) -> Roster:
    """Whatever can be refused without loading a model is refused first."""
    folders = {
        entrant: foreign_outputs(entrant.path, settings.suites, settings.encoding)
        for entrant in entrants
        if not entrant.load
    }
    own = {(settings.destdir / OUTPUTS / e.label).resolve() for e in entrants if e.load}
    for entrant in folders:
        if own.intersection([entrant.path.resolve(), entrant.path.resolve().parent]):
            raise MnmtError(f"This run would overwrite {entrant.path}. Choose another --destdir.")
    written = open_destdir(settings.destdir)

    roster = Roster(settings, len(entrants), written)
    for entrant in entrants:
        if entrant.load:
            if roster.runs:
                gc.collect()  # One model in memory at a time, even if the last one holds cycles.
            roster.add_model(entrant, entrant.load())
    for entrant, outputs in folders.items():
        roster.add_folder(entrant, outputs)
    if (
        settings.folder_pairs
        and not folders
        and all(x.facts.supervised_is_known for x in roster.runs)
    ):
        warn_ignored(["lang_pairs"], "each model knows what it was trained on")
    if settings.columns:
        paths = (path for suite in roster.suites.values() for path in suite.paths(roster.languages))
        warn_if_no_table(settings.columns, paths)
    if ted := settings.ted_set:  # For other systems to translate.
        for language, lines in ted.segments.items():
            written.write(settings.destdir / f"{ted.name}.{language}", file_content(lines))
    return roster
