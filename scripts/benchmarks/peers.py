"""Marian and eole, each in an environment of its own, on the same pieces and at the same size."""

import json
import re
import shlex
from abc import ABC, abstractmethod
from functools import cached_property, partial
from random import Random
from statistics import fmean

import torch
from harness import Finished, Reading, compare, script, verdict, whole
from learning import GOAL, race_ours
from translating import EXPORT, Decoded, at_equal_bleu, decode_ours, ensure_export, reading
from workshop import CORES, LANGUAGES, SUPERVISED, Workshop

from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import SPECIAL_PIECES
from fairseq_mnmt.data.word_alignment import align, cells_for_each, main_links
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.options import SIZES

_TINY = SIZES["tiny"]
_TAGS = [f"<2{code}>" for code in LANGUAGES]


class Peer(ABC):
    """It reads pieces, after a tag for the target language. Its files are under its name."""

    name: str
    requirements: str
    rate: float
    updates: int

    def __init__(self, shop: Workshop) -> None:
        self.shop, self.programs = shop, f"{self.name}-env/bin"
        self.pieces = [*_TAGS, *shop.segmenter.pieces[len(SPECIAL_PIECES) :]]
        shop.run(
            f"[ -d {self.name}-env ] || python -m venv {self.name}-env\n"
            f"python -m pip --python {self.programs}/python install {self.requirements}"
        )

    @abstractmethod
    def train(self) -> Finished: ...

    @abstractmethod
    def search(self, beam: int, flags: str) -> Decoded:
        """From the pieces of its `input`, to pieces."""

    @cached_property
    def shortcuts(self) -> str:
        """The flags that make it decode German into English soonest, perhaps at a cost in BLEU."""
        return ""

    def prepare(self) -> None:
        """The pairs are shuffled: eole only sorts by length, so a batch would be one direction."""
        targets = [line for _, code in SUPERVISED for line in self._cut("train", code)]
        pairs = list(zip(self._sources("train", SUPERVISED), targets, strict=True))
        Random(1).shuffle(pairs)
        self._write("src", [source for source, _ in pairs])
        self._write("tgt", [target for _, target in pairs])
        self.shop.run(f"rm -rf {self.name}; mkdir {self.name}")

    def race(self) -> Reading:
        self.prepare()
        training = self.train()
        lines = self._translate("valid", SUPERVISED, 5).lines
        size = len(lines) // len(SUPERVISED)
        bleu = fmean(
            self.shop.bleu(lines[number * size : (number + 1) * size], target, "valid")
            for number, (_, target) in enumerate(SUPERVISED)
        )
        return whole(training, f"validation {verdict(bleu, GOAL)}")

    def decode(self, split: str, beam: int) -> Decoded:
        return self._translate(split, [("de", "en")], beam, self.shortcuts)

    def _translate(
        self, split: str, directions: list[tuple[str, str]], beam: int, flags: str = ""
    ) -> Decoded:
        self._write("input", self._sources(split, directions))
        decoded, segmenter = self.search(beam, flags), self.shop.segmenter
        ids = [[segmenter.ids.get(piece, 0) for piece in line.split()] for line in decoded.lines]
        return decoded._replace(lines=list(map(segmenter.decode, ids)))

    def _sources(self, split: str, directions: list[tuple[str, str]]) -> list[str]:
        return [f"<2{to}> {line}" for code, to in directions for line in self._cut(split, code)]

    def _cut(self, split: str, code: str) -> list[str]:
        return (self.shop.folder / f"pieces.{split}.{code}").read_text().split("\n")[:-1]

    def _write(self, suffix: str, lines: list[str]) -> None:
        (self.shop.folder / f"{self.name}.{suffix}").write_text("\n".join(lines) + "\n")


class Marian(Peer):
    """With pre-norm, the search of its older `--type transformer` disagrees with its scorer."""

    name, requirements = "marian", "pymarian==1.12.42"
    rate, updates = 0.004, 2300
    _COMMON = f"--vocabs marian.txt marian.txt --cpu-threads {CORES}"

    def train(self) -> Finished:
        self._write("txt", ["</s>", "<unk>", *self.pieces])
        return self.shop.run(
            f"{self.programs}/pymarian {self._COMMON} --train-sets marian.src marian.tgt --seed 1 "
            f"--model marian/model.npz --type transformer-new --dim-emb {_TINY.width} "
            f"--enc-depth {_TINY.layers} --dec-depth {_TINY.layers} --tied-embeddings-all "
            f"--transformer-heads {_TINY.heads} --transformer-dim-ffn {_TINY.feed_forward} "
            "--transformer-preprocess n --transformer-postprocess da "
            "--transformer-postprocess-top n --transformer-ffn-activation relu "
            "--label-smoothing 0.1 "
            "--cost-type ce-mean-words --clip-norm 0 --optimizer-params 0.9 0.98 1e-8 --sync-sgd "
            "--mini-batch-words 1024 --maxi-batch 1000 --shuffle-in-ram --workspace 512 "
            f"--learn-rate {self.rate} --lr-warmup 400 --lr-decay-inv-sqrt 400 "
            f"--exponential-smoothing 0.01 --after {self.updates}u"
        )

    @cached_property
    def shortcuts(self) -> str:
        """It gets int8 weights and a shortlist. The tag brings the 100 commonest pieces."""
        bitext = Store(self.shop.folder / "data").bitext("train", Direction("de", "en"))
        links, pieces = align(bitext, cells_for_each(3), seed=1), self.shop.segmenter.pieces
        main = main_links([links], 12)
        common = main_links([links._replace(source=0 * links.source)], 100).target
        rows = [(pieces[to], pieces[of]) for of, to in zip(main.source, main.target, strict=True)]
        rows += [(piece, piece) for piece in self.pieces] + [(pieces[x], "<2en>") for x in common]
        self._write("lex", [f"{to} {piece} 1" for to, piece in dict.fromkeys(rows)])
        return "--optimize --gemm-type packed8 --shortlist marian.lex 2 200"

    def search(self, beam: int, flags: str) -> Decoded:
        flags = (
            f"{self._COMMON} --models marian/model.npz --beam-size {beam} --normalize 1 --quiet "
            f"--mini-batch 16 --maxi-batch 100 --maxi-batch-sort src --workspace 256 {flags}"
        )
        command = f"{self.programs}/{script('time_marian.py')} marian.input {shlex.quote(flags)}"
        return Decoded.read(self.shop.run(command))


class Eole(Peer):
    name = "eole"  # It imports aiohttp without requiring it.
    requirements = f"eole==0.6.4 aiohttp torch=={torch.__version__.partition('+')[0]}"
    rate, updates = 0.004, 2550

    def train(self) -> Finished:
        self._write("vocab", [f"{piece}\t1" for piece in self.pieces])
        model = {
            "architecture": "transformer",
            "layers": _TINY.layers,
            "heads": _TINY.heads,
            "hidden_size": _TINY.width,
            "transformer_ff": _TINY.feed_forward,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": _TINY.width,
                "position_encoding_type": "Rotary",
                "normalize": True,
            },
            "rope_config": {"rotary_theta": 10000},
        }
        training = {
            "model_path": "eole",
            "train_steps": self.updates,
            "save_checkpoint_steps": self.updates,
            "batch_type": "tokens",
            "normalization": "tokens",
            "batch_size": 1024,
            "bucket_size": 200_000,
            "num_workers": 0,
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
            "optim": "adam",
            "adam_beta2": 0.98,
            "learning_rate": self.rate,
            "decay_method": "cosine",
            "warmup_steps": 400,
            "max_grad_norm": 0,
            "param_init_method": "normal",  # Xavier's leaves the embeddings too small to learn.
            "param_init": _TINY.width**-0.5,
            "log_attention_entropy": False,
            "label_smoothing": 0.1,
            "dropout": [0],
            "attention_dropout": [0],
        }
        data = {"all": {"path_src": "eole.src", "path_tgt": "eole.tgt"}}
        config = {"data": data, "src_vocab": "eole.vocab", "share_vocab": True, "seed": 1}
        self._write("yaml", [json.dumps(config | {"model": model, "training": training})])
        return self.shop.run(f"{self.programs}/eole train -config eole.yaml")

    def search(self, beam: int, flags: str) -> Decoded:
        finished = self.shop.run(
            f"{self.programs}/eole predict -model_path eole -src eole.input -output eole.output "
            f"-beam_size {beam} -batch_type tokens -batch_size 2000 -max_length_ratio 3 "
            f"-self_attn_backend pytorch -compute_dtype fp32 -report_time {flags}"
        )
        seconds = re.findall(r"(?:Step 0 time|including all) \(s\): ([\d.]+)", finished.output)
        lines = (self.shop.folder / "eole.output").read_text().splitlines()
        return Decoded(sum(map(float, seconds)), finished.megabytes, lines)


def peers(shop: Workshop, repeats: int) -> None:
    """The race, once, and then decoding with the models that it left. Ours is the first row."""
    others = [Marian(shop), Eole(shop)]
    racers = {"the preset": partial(race_ours, shop)} | {peer.name: peer.race for peer in others}
    compare(f"Peers' time to BLEU {GOAL}", "seconds", racers, 1)

    ensure_export(shop)
    sides = {"an int8 export": partial(decode_ours, shop, EXPORT)}
    sides |= {peer.name: peer.decode for peer in others}
    contestants = {name: partial(reading, shop, decode, 5) for name, decode in sides.items()}
    compare("Peers decoding 1,000 lines at beam 5", "seconds", contestants, repeats)
    at_equal_bleu(shop, "Peers decoding 1,000 lines at equal BLEU", sides, repeats)
