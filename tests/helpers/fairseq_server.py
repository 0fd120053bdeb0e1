"""What the server in fairseq_jobs.py does once, so that its forks need not."""

import gc
from importlib import import_module

import fairseq_cli.train  # noqa: F401 (first, as in the real command: it sets up logging)
import quick_hydra
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

# What a command will import, but for `tasks`, which registers the plugin and loads other plugins.
for name in (
    *("fairseq_mnmt.training.update", "fairseq_mnmt.training.validation"),
    *("fairseq_mnmt.checkpoints.derived", "fairseq_mnmt.decoding.translator"),
    *("ctranslate2", "langcodes", "torch._dynamo"),
):
    import_module(name)

quick_hydra.install()
# This has hydra parse the defaults.
convert_namespace_to_omegaconf(
    options.parse_args_and_arch(options.get_training_parser(), ["data", "--arch", "lstm"])
)
gc.freeze()  # A collection in a fork would copy every page that it visits.
gc.set_threshold(50_000)  # A short job makes little garbage.
