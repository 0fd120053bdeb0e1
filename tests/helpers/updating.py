"""Mini-batches, their gradients, and the operations that those take."""

from collections import Counter

import networks
from mixtures import mixture_of
from torch.utils._python_dispatch import TorchDispatchMode

from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.training.batch import Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.remedies import allow_seen_outputs
from fairseq_mnmt.training.update import Updater

ALONE, TOGETHER = 1, 10**6  # tokens in a pass
REMEDIES = {"autoencode": 0.2, "back_translate": 0.2, "forward_translate": 0.2}
EVERY_LOSS = Loss(0.1, Objectives(REMEDIES | {"align_encoder": 0.3}, 10))


def feed(store, count=8, **options):
    flags = options | {"synthetic_start": 0, "autoencode_noise": 0.2 * ("autoencode" in options)}
    stream = BatchStream(mixture_of(store, 10, **flags), BatchLimits(60, None), 1)
    return Feed(stream, count, Objectives(flags, 10).prepare)


def restricted(store, arch, **options):
    network = networks.network(arch, restrict_output=True, **options)
    allow_seen_outputs(network, mixture_of(store, 0), network.languages)
    return network


def gradients(network, batches, pass_tokens, loss=EVERY_LOSS, **options):
    outcome = Updater(network, loss, pass_tokens=pass_tokens, **options).update(batches, list)
    return {name: p.grad for name, p in network.named_parameters()}, outcome.read()


class Operations(TorchDispatchMode):
    """Counts what torch runs, and the arithmetic in its products with weights."""

    def __init__(self):
        super().__init__()
        self.counts, self.multiplications = Counter(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if name in ("mm", "addmm", "addmm_"):
            name = "product"
            self.multiplications += args[-2].numel() * args[-1].size(1)
        self.counts[name] += 1
        return function(*args, **(kwargs or {}))


def to_meta(network):
    """Tensors on that device have shapes but no values, and take the paths of a GPU."""
    for language in network.languages:  # These are read once in a run.
        network.output_ids(language)
    hidden = [parameter.is_hidden_matrix for parameter in network.parameters()]
    for parameter, is_hidden in zip(network.to("meta").parameters(), hidden, strict=True):
        parameter.is_hidden_matrix = is_hidden  # Unlike a GPU, this device gets new parameters.
    return network
