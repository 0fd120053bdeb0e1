"""How much of a model's BLEU survives real text. docs/real-text.md has the method and figures.

python scripts/real_text.py MODEL corpus/test [--directions en-de,de-en] [--only capitals,literals]
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, median

import regex
import sacrebleu

from fairseq_mnmt import Translator
from fairseq_mnmt.decoding.text.numbers import localised
from fairseq_mnmt.languages import Direction, parse_directions

Figures = dict[str, float]

LITERALS = [
    *("%s", "%1$s", "{name}", "{0}", "$USER", "${HOME}", "<br/>", '<img src="a.png"/>'),
    *("https://example.org/a7?x=1", "anna@example.org", "4827", "1,250.75", "🎉", "👩‍🔬"),
]
# Those of LibreOffice's strings. The pattern owes nothing to the one that it tests.
PLACEHOLDER = regex.compile(r"%[A-Z_]{2,}|%\d|%[sd]\b|\$\(\w+\)|\$\w+\$|\$[A-Z_]+|\$\d|</?\w+>")


@dataclass
class Trial:
    """One direction. Each method gives figures for one kind of text."""

    translator: Translator
    direction: Direction
    sources: list[str]
    references: list[str]
    raw: bool

    def translate(self, lines: Sequence[str], **options: object) -> list[str]:
        source, target = self.direction
        options.setdefault("raw", self.raw)
        return self.translator.translate(lines, source=source, target=target, **options)

    def bleu(self, outputs: list[str], group: int = 1, any_case: bool = False) -> float:
        references = _grouped(self.references, group)
        if any_case:  # Unlike sacrebleu's own option, this makes ß equal to SS.
            outputs, references = ([x.casefold() for x in side] for side in (outputs, references))
        tokenize = "zh" if self.direction.target == "zh" else "13a"
        return sacrebleu.corpus_bleu(outputs, [references], tokenize=tokenize, force=True).score

    @cached_property
    def baseline(self) -> list[str]:
        return self.translate(self.sources, raw=True)

    def unchanged(self) -> Figures:
        outputs = self.translate(self.sources)
        wanted = [Counter(PLACEHOLDER.findall(line)) for line in self.sources]
        kept = [
            count & Counter(PLACEHOLDER.findall(x))
            for count, x in zip(wanted, outputs, strict=True)
        ]
        return {
            "BLEU": self.bleu(outputs),
            "raw BLEU": self.bleu(self.baseline),
            "placeholders": sum(count.total() for count in wanted),
            "kept": sum(count.total() for count in kept),
        }

    def speed(self) -> Figures:
        """In CPU time. The runs take turns, so that a drift of the machine hits all alike."""

        def seconds(lines: list[str], raw: bool = self.raw) -> float:
            start = time.process_time()
            self.translate(lines, raw=raw)
            return time.process_time() - start

        clean, marked = self.sources, self._with_literals()[0]
        seconds(marked[:1])  # The first call converts the model.
        runs = [(seconds(clean, True), seconds(clean), seconds(marked)) for _ in range(5)]
        return {
            "share of raw speed": median(raw / plain for raw, plain, _ in runs),
            "times as long with a literal": median(slow / plain for _, plain, slow in runs),
        }

    def paragraphs(self) -> Figures:
        outputs = self.translate(_grouped(self.sources, 5))
        return {
            "BLEU": self.bleu(outputs, 5),
            "one a line": self.bleu(_grouped(self.baseline, 5), 5),
        }

    def capitals(self) -> Figures:
        return self._recased(str.upper)

    def title(self) -> Figures:
        return self._recased(lambda line: " ".join(x[:1].upper() + x[1:] for x in line.split()))

    def _recased(self, recase: Callable[[str], str]) -> Figures:
        outputs = self.translate(list(map(recase, self.sources)))
        return {
            "BLEU": self.bleu(outputs, any_case=True),
            "ordinary": self.bleu(self.baseline, any_case=True),
        }

    def _with_literals(self) -> tuple[list[str], list[list[str]]]:
        """One in ten lines gets a pair of tags round a word, and the rest one of `LITERALS`."""
        chance, lines, put = random.Random(1), [], []
        for line in self.sources:
            words = line.split()
            place = chance.randrange(len(words))
            put.append(["<b>", "</b>"] if chance.random() < 0.1 else [chance.choice(LITERALS)])
            first, *closing = put[-1]
            words[place] = first + (words[place] + closing[0] if closing else f" {words[place]}")
            lines.append(" ".join(words))
        return lines, put

    def literals(self) -> Figures:
        lines, put = self._with_literals()
        outputs, kept = self.translate(lines), 0
        for number, literals in enumerate(put):
            if literals[0][0].isdigit() and not self.raw:  # It must take the target's separators.
                literals = [localised(literals[0], 0, len(literals[0]), *self.direction)]
            kept += all(outputs[number].count(each) == 1 for each in literals)
            for each in literals:
                outputs[number] = outputs[number].replace(each, "")
        return {
            "% kept": 100 * kept / len(lines),
            "BLEU round them": self.bleu(outputs),
            "without them": self.bleu(self.baseline),
        }

    def glossary(self) -> Figures:
        """The 200 commonest long words each get an invented term, which no model would choose."""
        words = [set(regex.findall(r"\w{5,}", line)) for line in self.sources]
        counts = Counter(word for each in words for word in sorted(each))
        commonest = [word for word, _ in counts.most_common(200)]
        terms = {word: f"Qu{word.lower()[::-1]}x" for word in commonest}
        outputs = self.translate(self.sources, glossary=None if self.raw else terms)
        found = [
            terms[word] in output
            for each, output in zip(words, outputs, strict=True)
            for word in each & terms.keys()
        ]
        return {"terms": len(found), "% found": 100 * fmean(found)}


PARTS = ["unchanged", "speed", "paragraphs", "capitals", "title", "literals", "glossary"]


def _grouped(lines: Sequence[str], size: int) -> list[str]:
    return [" ".join(lines[start : start + size]) for start in range(0, len(lines), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("prefix", help="finds PREFIX.en, PREFIX.de and so on")
    parser.add_argument("--directions", default="", help="default: the supervised ones")
    parser.add_argument("--only", default=",".join(PARTS), help="default: %(default)s")
    parser.add_argument("--limit", type=int, help="the first lines only")
    parser.add_argument("--raw", action="store_true", help="measure the model alone")
    args = parser.parse_args()

    def read(language: str) -> list[str]:
        text = Path(f"{args.prefix}.{language}").read_text(encoding="utf-8")
        return text.removesuffix("\n").split("\n")[: args.limit]

    translator = Translator.load(args.model)
    directions = parse_directions(args.directions) or translator.supervised_directions
    rows: dict[str, list[Figures]] = {part: [] for part in args.only.split(",")}
    for source, target in directions:
        trial = Trial(translator, Direction(source, target), read(source), read(target), args.raw)
        for part, figures in rows.items():
            figures.append(getattr(trial, part)())
    print(f"Means over {len(directions)} directions")
    for part, figures in rows.items():
        means = (f"{name} {fmean(each[name] for each in figures):.2f}" for name in figures[0])
        print(f"{part}: {', '.join(means)}")


if __name__ == "__main__":
    main()
