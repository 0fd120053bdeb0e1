"""Small models of NLLB's and M2M-100's kinds, which `transformers` builds and trains."""

import io
import json

import torch
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from transformers import (
    AutoTokenizer,
    M2M100Config,
    M2M100ForConditionalGeneration,
    M2M100Tokenizer,
    NllbTokenizer,
)
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M_CODES
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.corpus.generated import say, shuffled_meanings
from fairseq_mnmt.data.vocabulary import EOS
from fairseq_mnmt.languages import Direction

CODES = {
    "nllb": {"en": "eng_Latn", "de": "deu_Latn", "ru": "rus_Cyrl"},
    "m2m": {"en": "en", "de": "de", "ru": "ru"},
}
MEANINGS = list(shuffled_meanings(400, seed=1))
TEXT = {code: [say(meaning, code) for meaning in MEANINGS] for code in ("en", "de", "ru", "tr")}


def make_tokenizer(kind, folder, lines, size):
    """As published: sentencepiece's BPE with its usual normalisation, and for M2M a dictionary."""
    model = io.BytesIO()
    options = {"model_type": "bpe", "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=size, **options
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    if kind == "nllb":  # Its languages follow its pieces, and the mask comes last.
        backend = NllbTokenizer.from_pretrained(folder).backend_tokenizer
        merging = json.loads(backend.to_str())["model"]
        ids = {x: n for n, x in enumerate([*merging["vocab"], *NLLB_CODES, "<mask>"])}
        tokenizer = NllbTokenizer(vocab=ids, merges=list(map(tuple, merging["merges"])))
        tokenizer.backend_tokenizer.normalizer = backend.normalizer
        return tokenizer
    marks = {"additional_special_tokens": [f"__{code}__" for code in M2M_CODES["m2m100"]]}
    (folder / "special_tokens_map.json").write_text(json.dumps(marks))
    processor = SentencePieceProcessor(model_proto=model.getvalue())
    # M2M-100's dictionary has an order of its own, lacks some pieces, and has some others.
    pieces = sorted(processor.id_to_piece(list(range(3, len(processor) - 1))))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *pieces, "☃"]
    (folder / "vocab.json").write_text(json.dumps({x: n for n, x in enumerate(pieces)}))
    return M2M100Tokenizer.from_pretrained(folder)


def make_model(rows, width=32, layers=2, heads=4, feed_forward=64):
    torch.manual_seed(0)
    shape = {"layers": layers, "attention_heads": heads, "ffn_dim": feed_forward, "layerdrop": 0}
    shapes = {f"{side}_{x}": n for side in ("encoder", "decoder") for x, n in shape.items()}
    config = M2M100Config(vocab_size=rows, d_model=width, dropout=0, attention_dropout=0, **shapes)
    return M2M100ForConditionalGeneration(config)


def write_trained(kind, folder):
    """Enough training that it writes words, and ends its sentences."""
    lines = [line for code in CODES[kind] for line in TEXT[code]]
    tokenizer = make_tokenizer(kind, folder, lines, 500)
    model = make_model(max(tokenizer.get_vocab().values()) + 9)
    optimizer = torch.optim.Adam(model.parameters(), 0.004)
    pairs = [("en", "de"), ("de", "en"), ("en", "ru"), ("ru", "en")]
    for step in range(120):
        (source, target), rows = (
            pairs[step % 4],
            slice(step // 4 % 25 * 16, step // 4 % 25 * 16 + 16),
        )
        tokenizer.src_lang, tokenizer.tgt_lang = CODES[kind][source], CODES[kind][target]
        texts = {"text": TEXT[source][rows], "text_target": TEXT[target][rows]}
        batch = tokenizer(**texts, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nA model.\n")


class Oracle:
    """A folder, as `transformers` runs it."""

    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = M2M100ForConditionalGeneration.from_pretrained(folder).eval()

    def _batch(self, lines, source, target, translations):
        self.tokenizer.src_lang, self.tokenizer.tgt_lang = source, target
        return self.tokenizer(lines, text_target=translations, padding=True, return_tensors="pt")

    @torch.no_grad()
    def logits(self, line, translation, source, target, pieces):
        logits = self.model(**self._batch([line], source, target, [translation])).logits
        return logits[:, 1:, self.tokenizer.convert_tokens_to_ids(pieces)]

    def greedy(self, lines, source, target):
        batch = self._batch(lines, source, target, lines)
        first = int(batch.pop("labels")[0, 0])
        marks = {
            *self.tokenizer.all_special_ids,
            *range(len(self.tokenizer), self.model.config.vocab_size),
        }
        output = self.model.generate(
            **batch,
            decoder_input_ids=torch.tensor([[2, first]] * len(lines)),
            suppress_tokens=list(marks - {2}),
            min_new_tokens=1,
            max_new_tokens=20,
        )
        return self.tokenizer.batch_decode(output[:, 2:], skip_special_tokens=True)


def assert_same_function(checkpoint, folder, source, target, lines=TEXT["de"][:6]):
    """In ids, in logits, and in greedy text on both engines. Codes are in the model's spelling."""
    oracle, network = Oracle(folder), Checkpoint.load(checkpoint).network()
    segmenter, model = network.vocabulary.shared, network.plain(Direction(source, target))
    for line, ids in zip(lines, segmenter.encode(lines), strict=True):
        theirs = oracle.tokenizer(line, add_special_tokens=False).input_ids
        assert oracle.tokenizer.convert_tokens_to_ids([segmenter.pieces[x] for x in ids]) == theirs
    pair = lines[0], TEXT["en"][0]
    logits = model.logits(*(torch.tensor([[*ids, EOS]]) for ids in segmenter.encode(pair)))
    expected = oracle.logits(*pair, source, target, segmenter.pieces)
    torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4)
    search = {"source": source, "target": target, "beam": 1, "raw": True, "max_len_b": 20}
    for engine in ("torch", "ctranslate2"):
        ours = Translator.load(checkpoint, engine=engine).translate(lines, **search)
        assert ours == oracle.greedy(lines, source, target)
