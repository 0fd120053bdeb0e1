"""The data that the benchmark's parts share, and both sides' commands."""

import os
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import fmean

import sacrebleu
from harness import Finished, run, script

from fairseq_mnmt import Translator
from fairseq_mnmt.data.vocabulary import SPECIAL_PIECES, Segmenter
from fairseq_mnmt.models.options import SIZES

LANGUAGES = ("en", "de", "fr", "cs")
PAIRS = [f"en-{code}" for code in LANGUAGES[1:]]
DIRECTIONS = list(permutations(LANGUAGES, 2))
SUPERVISED = [direction for direction in DIRECTIONS if "en" in direction]
VOCAB_SIZE = 8000
CORES = os.cpu_count()

_LANG_PAIRS = "--lang-pairs " + ",".join(map("-".join, SUPERVISED))
STOCK_TASK = (
    f"--task translation_multi_simple_epoch --langs {','.join(LANGUAGES)} "
    "--encoder-langtok tgt --num-workers 0"
)
STOCK_SHARED = f"{STOCK_TASK} {_LANG_PAIRS} --sampling-method temperature --arch transformer"
STOCK_OWN_DECODERS = (
    f"--task multilingual_translation {_LANG_PAIRS} --num-workers 0 "
    "--arch multilingual_transformer --share-encoders"
)
ADAM = (
    "--optimizer adam --adam-betas 0.9,0.98 --lr 0.003 --lr-scheduler inverse_sqrt "
    "--warmup-updates 400"
)
_QUIET = "--label-smoothing 0.1 --disable-validation --log-format json --cpu"


class Workshop:
    def __init__(self, corpus: Path, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "corpus").unlink(missing_ok=True)
        (folder / "corpus").symlink_to(corpus.resolve())
        if not (folder / "stock-data").exists():
            self.run("rm -rf data")
            self.prepare_ours("data", f"--vocab-size {VOCAB_SIZE}")
            pieces = self.segmenter.pieces[len(SPECIAL_PIECES) :]
            (folder / "dict.txt").write_bytes("".join(f"{p} 1\n" for p in pieces).encode())
            self.prepare_stock("stock-partial")
            (folder / "stock-partial").rename(folder / "stock-data")

    def run(self, command: str) -> Finished:
        return run(command, self.folder)

    @property
    def segmenter(self) -> Segmenter:
        return Segmenter((self.folder / "data" / "vocab.model").read_bytes())

    def prepare_ours(self, destination: str, vocabulary: str) -> Finished:
        return self.run(
            f"mnmt prepare --lang-pairs {','.join(PAIRS)} {_prefixes('corpus/')} {vocabulary} "
            f"--destdir {destination}"
        )

    def prepare_stock(self, destination: str) -> Finished:
        names = [f"{split}.{code}" for split in ("train", "valid", "test") for code in LANGUAGES]
        files = " ".join(f"corpus/{name} pieces.{name}" for name in names)
        commands = [
            f"rm -rf {destination}",
            f"{script('stock_segment.py')} data/vocab.model {files}",
        ]
        commands += [_preprocess(pair, _prefixes("pieces."), destination) for pair in PAIRS]
        return self.run("\n".join(commands))

    def prepare_stock_zero_shot(self) -> None:
        """Stock fairseq needs a test set for each pair that it is to translate."""
        for pair in ("de-fr", "de-cs", "fr-cs"):
            if not list(self.folder.glob(f"stock-data/test.{pair}.*")):
                self.run(_preprocess(pair, "--testpref pieces.test", "stock-data"))

    def train_ours(self, flags: str, data: str = "data") -> Finished:
        """Plainly, unless `flags` has another preset."""
        return self.run(
            f"fairseq-train {data} --user-dir fairseq_mnmt --preset paper {_QUIET} {flags}"
        )

    def train_stock(self, size: str, flags: str) -> Finished:
        return self.run(f"fairseq-train stock-data {stock_model(size)} {_QUIET} {flags}")

    def generate_stock(
        self, source: str, target: str, model: str, split: str = "test", beam: int = 5
    ) -> tuple[Finished, list[str]]:
        finished = self.run(
            f"{script('stock_command.py')} generate stock-data {STOCK_TASK} --cpu --beam {beam} "
            f"--lang-pairs {source}-{target} -s {source} -t {target} --max-tokens 2000 "
            f"--max-len-a 3 --max-len-b 10 --path {model}/checkpoint_last.pt --gen-subset {split}"
        )
        rows = [line.split("\t") for line in finished.output.split("\n") if line.startswith("H-")]
        rows.sort(key=lambda row: int(row[0].removeprefix("H-")))
        segmenter = self.segmenter
        ids = [[segmenter.ids.get(piece, 0) for piece in row[2].split(" ")] for row in rows]
        return finished, [segmenter.decode(row) for row in ids]

    def lines(self, language: str, split: str = "test") -> list[str]:
        return (self.folder / "corpus" / f"{split}.{language}").read_text().splitlines()

    def bleu(self, lines: list[str], language: str, split: str = "test") -> float:
        return sacrebleu.corpus_bleu(lines, [self.lines(language, split)]).score

    def mean_bleu_stock(self, model: str, split: str = "test") -> float:
        """Over the supervised directions, at beam 5."""
        return fmean(
            self.bleu(self.generate_stock(source, target, model, split)[1], target, split)
            for source, target in SUPERVISED
        )

    def mean_bleu_ours(self, model: str, split: str = "test") -> float:
        translate = partial(Translator.load(self.folder / model).translate, beam=5)
        return fmean(
            self.bleu(translate(self.lines(s, split), source=s, target=t), t, split)
            for s, t in SUPERVISED
        )


def stock_model(size: str) -> str:
    """The flags that give stock fairseq a model and a loss like ours."""
    shape = " ".join(
        f"--{side}-embed-dim {SIZES[size].width} --{side}-layers {SIZES[size].layers} "
        f"--{side}-ffn-embed-dim {SIZES[size].feed_forward} --{side}-normalize-before "
        f"--{side}-attention-heads {SIZES[size].heads}"
        for side in ("encoder", "decoder")
    )
    return (
        f"{shape} --share-all-embeddings --criterion label_smoothed_cross_entropy "
        "--required-batch-size-multiple 1"
    )


def _prefixes(start: str) -> str:
    return " ".join(f"--{split}pref {start}{split}" for split in ("train", "valid", "test"))


def _preprocess(pair: str, prefixes: str, destination: str) -> str:
    source, target = pair.split("-")
    return (
        f"fairseq-preprocess -s {source} -t {target} {prefixes} --srcdict dict.txt "
        f"--tgtdict dict.txt --workers {CORES} --destdir {destination}"
    )
