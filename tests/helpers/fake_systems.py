"""Stand-ins for models, which translate by looking lines up in aligned text."""

import io
import random
from contextlib import contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from sentencepiece import SentencePieceTrainer

from fairseq_mnmt.errors import reporting_os_errors
from fairseq_mnmt.evaluation import report
from fairseq_mnmt.evaluation.decode import decode
from fairseq_mnmt.evaluation.destdir import Destdir
from fairseq_mnmt.evaluation.metrics import METRICS
from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.evaluation.plan import make_plan
from fairseq_mnmt.evaluation.score import score
from fairseq_mnmt.evaluation.systems import ModelLoader, Translator
from fairseq_mnmt.flags import from_keywords
from fairseq_mnmt.languages import Direction, parse_directions, standard_code
from fairseq_mnmt.plugins import load_plugins

# Generated text: every subject with every predicate.
_PHRASES = {
    "en": (
        ["The old man", "My little sister", "The young teacher", "Our new neighbour"],
        ["is reading a book in the garden.", "works in the city today.", "drinks water with us."],
    ),
    "de": (
        ["Der alte Mann", "Meine kleine Schwester", "Der junge Lehrer", "Unser neuer Nachbar"],
        ["liest ein Buch im Garten.", "arbeitet heute in der Stadt.", "trinkt mit uns Wasser."],
    ),
    "fr": (
        ["Le vieil homme", "Ma petite sœur", "Le jeune professeur", "Notre nouveau voisin"],
        ["lit un livre dans le jardin.", "travaille en ville ce soir.", "boit de l'eau avec nous."],
    ),
    "ru": (
        ["Старый человек", "Моя младшая сестра", "Молодой учитель", "Наш новый сосед"],
        ["читает книгу в саду.", "работает сегодня в городе.", "пьёт воду вместе с нами."],
    ),
}
TEXT = {
    language: [f"{subject} {predicate}" for subject in subjects for predicate in predicates]
    for language, (subjects, predicates) in _PHRASES.items()
}


@cache
def sentencepiece_model(size=120):
    model = io.BytesIO()
    lines = (line for lines in TEXT.values() for line in lines)
    SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=model,
        vocab_size=size,
        model_type="bpe",
        minloglevel=2,
    )
    return model.getvalue()


@contextmanager
def private_metrics():
    """Forget the metrics that are defined inside."""
    load_plugins()  # They register only once, so theirs must stay.
    before = dict(METRICS)
    try:
        yield
    finally:
        METRICS.clear()
        METRICS.update(before)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_test_set(prefix, languages=tuple(TEXT), rows=slice(None)):
    for language in languages:
        write_lines(prefix.with_name(f"{prefix.name}.{language}"), TEXT[language][rows])
    return str(prefix)


class FakeModel:
    """Perfect, but that it copies its input in the directions `copies` and drops some words."""

    def __init__(self, name, pairs="en-de,en-fr,en-ru", copies="", drop=0.0, text=TEXT, **facts):
        supervised = [d for pair in parse_directions(pairs) for d in (pair, pair.reverse)]
        languages = sorted({code for direction in supervised for code in direction})
        defaults = {"arch": "fake", "parameters": 1234567, "updates": 100, "training_seconds": 90.0}
        defaults |= {"fingerprint": name, "seed": None, "pretrained": None, "language_vectors": {}}
        defaults |= {"remedies": [], "budget": [], "validations": [], "identifier": None}
        defaults |= {"drafted": None}
        self.facts = SimpleNamespace(languages=languages, supervised=supervised, **defaults | facts)
        self.name = name
        self.segmentation = sentencepiece_model()
        self.targets = set(languages)
        self.is_pairwise = False
        self.dictionary = None
        self.calls = []
        self.loads = 0
        self._copies, self._drop, self._text = parse_directions(copies), drop, text
        self._rows = {line: row for lines in text.values() for row, line in enumerate(lines)}

    def translate(self, lines, direction):
        assert direction.source in self.facts.languages and direction.target in self.targets
        self.calls.append((direction, list(lines)))
        if direction in self._copies:
            return list(lines)
        return [self._translate(line, standard_code(direction.target)) for line in lines]

    def rate(self, *texts):
        return 0.5, None

    def _translate(self, line, target):
        row = self._rows[line]
        chance = random.Random(f"{self.name} {line} {target}")
        words = self._text[target][row].split(" ")
        output = " ".join(words[:2] + [w for w in words[2:] if chance.random() >= self._drop])
        self._rows.setdefault(output, row)
        return output


class FakeTranslator:
    """What `Translator.load` gives for a `FakeModel`. It has a cycle, as a real model may."""

    engine_name, is_network = "fake", True

    def __init__(self, fake):
        fake.loads += 1
        shared = SimpleNamespace(is_pretrained=False, model=fake.segmentation)
        self.card = SimpleNamespace(vocabulary=SimpleNamespace(shared=shared), **vars(fake.facts))
        self.dictionary, self.recommendations_file = fake.dictionary, None
        self.card.dictionary = fake.dictionary and fake.dictionary.to_bytes()
        self.summary, self._fake = fake.facts, fake
        pairs = [(a, b) for a in fake.facts.languages for b in fake.targets if a != b]
        self.directions = [x for x in pairs if len(self.route(*x).hops) == 1]
        self.model = copy(self)  # Its directions are those of one hop.
        self.model.cycle, self.directions = self.model, pairs

    def route(self, source, target):
        if self._fake.is_pairwise and "en" not in (source, target):
            return SimpleNamespace(hops=[Direction(source, "en"), Direction("en", target)])
        return SimpleNamespace(hops=[Direction(source, target)])

    def rate(self, route, lines):
        return [self._fake.rate(*line) for line in lines]

    def pipeline(self, options, warn):
        def translate(lines, first_line):
            texts = self._fake.translate(lines, Direction(options.source, options.target))
            return [[SimpleNamespace(text=text)] for text in texts]

        return translate


def run(folder, *systems, runs=(), **keywords):
    """Plan, decode and score fake models and folders of outputs, by default on `TEXT`.

    `runs` maps the name of a system to the models that are its seeds.
    """
    keywords.setdefault("evaluations", "all")
    if keywords.keys().isdisjoint(["testpref", "monopref"]):
        keywords["testpref"] = write_test_set(folder / "test")
    fakes = {}

    def path_of(name, number, system):
        if isinstance(system, Path):
            return system
        path = write_lines(folder / "models" / f"{name}.{number}", [])
        fakes[str(path)] = system
        return path

    named = {system.name: [system] for system in systems} | dict(runs)
    paths = {name: [path_of(name, *each) for each in enumerate(named[name])] for name in named}
    options = from_keywords(
        EvaluateOptions, {"models": paths, "destdir": folder / "report", **keywords}
    )
    with (
        reporting_os_errors(),
        patch.object(Translator, "load", lambda path, **_: FakeTranslator(fakes[path])),
    ):
        destdir, models = report.open_report(options.destdir), ModelLoader(options)
        plan = make_plan(options, models)
        return score(plan, decode(plan, models, destdir))


def write_report(results, scored, folder):
    with reporting_os_errors():
        report.write_report(results, scored, Destdir(folder))


def seeds(name, *drops, **options):
    return [
        FakeModel(f"{name}{seed}", drop=drop, seed=seed, **options)
        for seed, drop in enumerate(drops, 1)
    ]
