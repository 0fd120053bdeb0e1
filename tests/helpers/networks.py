"""Small random networks and batches."""

from functools import cache

import torch

from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import EOS, PAD, Vocabulary
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss

LANGUAGES = ["de", "en", "fr"]
ARCHS = ["mnmt_prepend", "mnmt_emb", "mnmt_dec", "mnmt_attn", "mnmt_cpg"]
BACKBONES = ["transformer", "lstm"]
WIDTH, FEED_FORWARD, PIECES = 16, 24, 290


@cache
def vocabulary():
    text = "the quick brown fox jumps over the lazy dog and sleeps"
    return Vocabulary(train_segmenter([text] * 5, PIECES))


def network(arch, *, shaken=True, languages=LANGUAGES, **options):
    """`shaken` moves every parameter off its start, where zeros and copies would hide faults."""
    torch.manual_seed(0)
    sizes = {"model_size": "tiny", "encoder_embed_dim": WIDTH}
    if options.get("backbone") != "lstm":
        sizes |= {"encoder_ffn_embed_dim": FEED_FORWARD, "decoder_ffn_embed_dim": FEED_FORWARD}
    made = Network(arch, sizes | options, vocabulary(), languages)
    with torch.no_grad():
        for parameter in made.parameters() if shaken else []:
            parameter += 0.1 * torch.randn_like(parameter)
    return made


def sentences(*lengths, seed=0):
    """Random ids, closed by EOS and padded on the right."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(4, PIECES, (len(lengths), max(lengths)), generator=generator)
    for row, length in zip(ids, lengths, strict=True):
        row[length - 1], row[length:] = EOS, PAD
    return ids


def loss(made, direction, training=False):
    random = torch.default_generator if training else None
    batch = Batch.of(direction, sentences(5, 3, 7), sentences(4, 6, 2, seed=1), random=random)
    return Loss(0.1)(made, [batch.to(made.device)])[0]
