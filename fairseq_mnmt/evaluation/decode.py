"""Step 2: each run's hypotheses, as files. A model translates a line once, across evaluations."""

import json
import logging
import math
import re
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

from fairseq_mnmt import __version__
from fairseq_mnmt.corpus.testsets import read_segments
from fairseq_mnmt.decoding.options import AUTO, FLOAT32, Beam, LengthPenalty, TranslateOptions
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.destdir import CACHE, OUTPUTS, Destdir, output_path
from fairseq_mnmt.evaluation.options import STRAIGHT, EvaluateOptions
from fairseq_mnmt.evaluation.plan import Plan
from fairseq_mnmt.evaluation.results import Route, SystemFacts, route_name
from fairseq_mnmt.evaluation.review import Ratings, rows_to_rate
from fairseq_mnmt.evaluation.suites import RouteTest
from fairseq_mnmt.evaluation.systems import ModelLoader, OutputFiles, Run
from fairseq_mnmt.flags import to_keywords
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.progress import Advance, progress
from fairseq_mnmt.stored import DamagedError, checksum, read_json, write_json

logger = logging.getLogger(__name__)

LINES_BETWEEN_SAVES = 4000  # The most that an interruption can lose.
_DECODING_LOGGERS = ("fairseq_mnmt.decoding.route", "fairseq_mnmt.decoding.text.layer")
_LINE = re.compile(r"\bline (\d+)")

Translate = Callable[[Sequence[str], Direction], Iterable[str]]
Place = Callable[[str], str]  # Words for where in a test set a line came from.


@dataclass(frozen=True)
class Outputs:
    """One run's text. It stays on disk, since all directions together may not fit in memory."""

    facts: SystemFacts
    tests: Sequence[RouteTest]
    files: OutputFiles
    encoding: str | None = None
    dictionary: Mapping[Direction, Path] = field(default_factory=dict)  # its files in the cache
    ratings: Mapping[tuple[str, Route], Ratings] = field(default_factory=dict)  # by suite and route

    def by_dictionary(self, test: RouteTest) -> list[str] | None:
        """What the model's dictionary makes of the sources."""
        if not (path := self.dictionary.get(Direction(test.route[0], test.route[-1]))):
            return None
        known = read_json(path, _CacheFile, "Run the command again.")["translations"]
        return [known[line] for line in test.sources]

    def hypotheses(self, test: RouteTest) -> list[str]:
        return self.read(test, False)[: test.size]

    def pivots(self, test: RouteTest) -> list[str] | None:
        """The text that the last hop read."""
        has_any = (test.suite, test.route, True) in self.files
        return self.read(test, True)[: test.size] if has_any else None

    def read(self, test: RouteTest, is_pivot: bool) -> list[str]:
        path = self.files[test.suite, test.route, is_pivot]
        if self.facts.arch:  # We wrote it, so only a line feed ends a line.
            return path.read_bytes().decode().split("\n")
        return read_segments(path, test.route[-2 if is_pivot else -1], "hypothesis", self.encoding)


def decode(plan: Plan, models: ModelLoader, destdir: Destdir) -> list[Outputs]:
    """In the order of the plan's runs. Folders are checked first, which takes no time."""
    options = plan.options
    done = {run.facts.label: _checked_folder(run, options) for run in plan.runs if run.files}
    for run in (run for run in plan.runs if not run.files):
        facts = _facts_of(run, models.open(run.facts.path), options)
        for other in (each.facts for each in done.values()):
            if (other.name, other.decoding) == (facts.name, facts.decoding):
                raise MnmtError(
                    f"{other.path} and {facts.path} are both runs of '{facts.name}', but have "
                    "the same weights. Give each run once."
                )
        outputs = _translate(replace(run, facts=facts), models.open(facts.path), options, destdir)
        dictionary = _look_up(run, models.open(facts.path), options)
        done[facts.label] = replace(outputs, dictionary=dictionary)
    models.close()
    for language, lines in plan.ted.segments.items() if plan.ted else ():
        destdir.write_lines(destdir.root / f"ted.{language}", lines)  # for other systems
    return [done[run.facts.label] for run in plan.runs]


def _longest(tests: Sequence[RouteTest]) -> list[RouteTest]:
    """One test a route and suite. Those that share both differ only in how much they read."""
    return list({(x.suite, x.route): x for x in sorted(tests, key=lambda x: x.size)}.values())


def _checked_folder(run: Run, options: EvaluateOptions) -> Outputs:
    outputs = Outputs(run.facts, run.tests, run.files, options.encoding)
    for test in _longest(run.tests):
        whole = len(test.test_set.segments[test.route[0]])
        for is_pivot in (False, True):
            if path := run.files.get((test.suite, test.route, is_pivot)):
                lines = outputs.read(test, is_pivot)
                if not "".join(lines[whole:]).strip():  # A test set's blank end is not read either.
                    lines = lines[:whole]
                if len(lines) not in (whole, test.size):
                    raise MnmtError(
                        f"{path} has {len(lines)} lines, but the test set {test.test_set.name} has "
                        f"{whole}. If it covers only the first segments, say how many with --limit."
                    )
            elif test.route[0] == test.route[-1]:
                raise MnmtError(
                    f"{run.files[test.suite, test.route, False]} is a round trip, whose language "
                    f"check needs the pivot text. Put it in {route_name(test.route)}.pivot.txt."
                )
    return outputs


def _search(options: EvaluateOptions) -> dict:
    return to_keywords(Beam, options) | to_keywords(LengthPenalty, options)


def _facts_of(run: Run, translator: Translator, options: EvaluateOptions) -> SystemFacts:
    """Of the weights that are open now: training may have replaced them since the plan."""
    card, summary = translator.model.card, translator.model.summary
    vectors, is_network = summary.language_vectors, translator.model.is_network
    if card.pretrained:
        used = {run.own_codes[code] for test in run.tests for code in test.route}
        vectors = {code: vector for code, vector in vectors.items() if code in used}
    return replace(
        run.facts,
        arch=summary.arch,
        parameters=summary.parameters if is_network else None,
        updates=summary.updates if is_network else None,
        entries=None if is_network else summary.parameters,
        training_seconds=summary.training_seconds,
        seed=summary.seed,
        remedies=card.remedies,
        drafted=card.drafted if options.search == AUTO else None,
        decoding={
            "weights": summary.fingerprint,
            "engine": translator.engine_name,
            "device": options.device,
            **({} if options.precision == FLOAT32 else {"precision": options.precision}),
            **({"real_text": True} if options.real_text else {}),
            **_search(options),
        },
        budget=card.budget,
        # A diverged run has a loss of NaN, which JSON cannot hold.
        validations=[{k: x[k] for k in x if math.isfinite(x[k])} for x in card.validations],
        language_vectors=vectors,
    )


class _Journey:
    """One test's text on its way. A model may need two hops for one direction."""

    def __init__(self, test: RouteTest, codes: Mapping[str, str], translator: Translator) -> None:
        legs = [translator.route(codes[a], codes[b]).hops for a, b in pairwise(test.route)]
        self.test, self.hops_to_pivot = test, sum(map(len, legs[:-1]))
        self.hops = [hop for leg in legs for hop in leg]  # those still to take
        self.texts = [test.sources]  # and then each hop's output


def _translate(
    run: Run, translator: Translator, options: EvaluateOptions, destdir: Destdir
) -> Outputs:
    label, folder = run.facts.label, destdir.root / OUTPUTS / run.facts.label
    warnings, keywords = _Warnings(), {"raw": not options.real_text, **_search(options)}

    def translate(lines: Sequence[str], hop: Direction) -> Iterable[str]:
        asked = TranslateOptions(source=hop.source, target=hop.target, **keywords)
        # The scores show what loops cost, and a weak direction would warn of most of its lines.
        with warnings.held_for(lines):
            return [best.text for (best,) in translator.pipeline(asked, warn=False)(lines, 1)]

    def rate(lines: Sequence[str], direction: Direction) -> Iterable[str]:
        """To the cache, a line's texts and their rating are each a string."""
        found = translator.rate(translator.route(*direction), list(map(json.loads, lines)))
        return map(json.dumps, found)

    key = json.dumps(run.facts.decoding, sort_keys=True)
    rated, ratings = _Cache(options, f"confidence {key}", rate), {}
    # A system's first run stands for its others.
    direct = {(x.suite, x.route) for x in run.tests if x.evaluation in STRAIGHT and not x.route[2:]}
    to_rate = direct if run.facts.run in (None, 1) else set()
    cache, files = _Cache(options, key, translate), OutputFiles()
    journeys = [_Journey(test, run.own_codes, translator) for test in _longest(run.tests)]
    total = sum(each.test.size * len(each.hops) for each in journeys)
    logger.info(f"{label}: translating {total:,} lines along {len(journeys):,} routes")
    with progress(label, total) as advance:
        for done in _follow(journeys, cache, warnings, advance):
            if not files:
                destdir.clear(folder)
            suite, route = done.test.suite, done.test.route
            for is_pivot in (False, True) if len(route) > 2 else (False,):
                path = files[suite, route, is_pivot] = output_path(folder / suite, route, is_pivot)
                destdir.write_lines(path, done.texts[done.hops_to_pivot if is_pivot else -1])
            if (suite, route) in to_rate:
                rows = rows_to_rate(done.test.size, len(to_rate))
                lines = [json.dumps([texts[row] for texts in done.texts]) for row in rows]
                known = rated.translate(lines, Direction(*map(run.own_codes.__getitem__, route)))
                found = [json.loads(known[line]) for line in lines]
                ratings[suite, route] = dict(zip(rows, found, strict=True))
            done.texts.clear()
    warnings.report()
    logger.info(f"{label}: decoded {cache.decoded:,}; the rest were cached or repeated")
    return Outputs(run.facts, run.tests, files, ratings=ratings)


def _look_up(run: Run, translator: Translator, options: EvaluateOptions) -> dict[Direction, Path]:
    """The floor of a model's dictionary. Runs that have the same one share its output."""
    model = translator.model
    if not model.is_network or not (dictionary := model.dictionary):
        return {}

    def translate(lines: Sequence[str], hop: Direction) -> Iterable[str]:
        return (dictionary.translate(unicodedata.normalize("NFC", line), hop) for line in lines)

    cache, files = _Cache(options, model.card.dictionary or b"", translate), {}
    tests = [test for test in run.tests if test.evaluation in STRAIGHT]
    with progress("dictionary", len(tests), "directions") as advance:
        for test in tests:
            direction = Direction(test.route[0], test.route[-1])
            if (own := Direction(*map(run.own_codes.__getitem__, direction))) in dictionary.routes:
                cache.translate(test.sources, own)
                files[direction] = cache.path_of(own)
            advance(1)
    return files


def _follow(
    journeys: Sequence[_Journey], cache: "_Cache", warnings: "_Warnings", advance: Advance
) -> Iterator[_Journey]:
    """Yield each once it has arrived. All the lines that wait for a direction go together."""
    hops = Counter(hop for each in journeys for hop in each.hops)
    # Hops into the busiest language feed hops out of it, which feed the rest: most need one visit.
    ((hub, _),) = Counter(code for hop in hops.elements() for code in hop).most_common(1)
    order = sorted(hops, key=lambda hop: (hop.target != hub, hop.source != hub, hop))
    waiting = defaultdict(list)
    for each in journeys:
        waiting[each.hops.pop(0)].append(each)
    while waiting:
        for hop in filter(waiting.__contains__, order):
            together = waiting.pop(hop)
            lines = [line for each in together for line in each.texts[-1]]
            warnings.place = partial(_place, together, hop.source)
            known = cache.translate(lines, hop)
            advance(len(lines))
            for each in together:
                each.texts.append([known[line] for line in each.texts[-1]])
                if each.hops:
                    waiting[each.hops.pop(0)].append(each)
                else:
                    yield each


def _place(journeys: Sequence[_Journey], language: str, line: str) -> str:
    test, texts = next((each.test, each.texts) for each in journeys if line in each.texts[-1])
    side = test.route[0] + f" translated into {language}" * (len(texts) > 1)
    return f"line {texts[-1].index(line) + 1} of the test set {test.test_set.name} ({side})"


class _CacheFile(TypedDict):
    translations: dict[str, str]


class _Cache:
    """Lines are looked up by their text, so a changed test set or limit gets no stale output."""

    def __init__(self, options: EvaluateOptions, key: str | bytes, translate: Translate) -> None:
        self._folder = options.destdir / CACHE / checksum([__version__, key])[:16]
        self._translate = translate
        self.decoded = 0

    def path_of(self, hop: Direction) -> Path:
        return self._folder / f"{hop.source}.{hop.target}.json"

    def translate(self, lines: Sequence[str], hop: Direction) -> dict[str, str]:
        """All that is known in this direction, once these lines are."""
        path, known = self.path_of(hop), {}
        with suppress(FileNotFoundError, DamagedError):  # A damaged file only costs time.
            known = read_json(path, _CacheFile, "")["translations"]
        new = [line for line in dict.fromkeys(lines) if line not in known]
        for start in range(0, len(new), LINES_BETWEEN_SAVES):
            batch = new[start : start + LINES_BETWEEN_SAVES]
            known.update(zip(batch, self._translate(batch, hop), strict=True))
            self.decoded += len(batch)
            self._folder.mkdir(parents=True, exist_ok=True)
            write_json(path, _CacheFile(translations=known), indent=None)
        return known


class _Warnings:
    """A run's warnings about its lines, as one of each kind."""

    def __init__(self) -> None:
        self.place: Place = str
        self._kinds: dict[tuple[str, int], list[str]] = defaultdict(list)

    @contextmanager
    def held_for(self, batch: Sequence[str]) -> Iterator[None]:
        """This thread's, reworded, since a decoder knows only a line's number in its batch."""
        thread = threading.get_ident()

        def hold(record: logging.LogRecord) -> bool:
            message = record.getMessage()
            if threading.get_ident() != thread or not (found := _LINE.search(message)):
                return True
            alike = self._kinds[record.pathname, record.lineno]
            place = found[0] if alike else self.place(batch[int(found[1]) - 1])
            alike.append(message.replace(found[0], place, 1))
            return False

        with ExitStack() as stack:
            for each in map(logging.getLogger, _DECODING_LOGGERS):
                each.addFilter(hold)
                stack.callback(each.removeFilter, hold)
            yield

    def report(self) -> None:
        for first, *rest in self._kinds.values():
            logger.warning(first + f" (and {len(rest):,} more like it)" * bool(rest))
