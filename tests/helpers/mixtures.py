"""The mixture and the objectives of a run with some flags."""

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.training.objectives import Objectives


def mixture_of(store, max_update, **flags):
    own = {name: x for name, x in flags.items() if hasattr(MixtureOptions, name)}
    mixture = Mixture(store, MixtureOptions(**own), max_update)
    Objectives(flags, max_update).supplement(mixture)
    return mixture
