"""Everything that imports fairseq. Importing this registers the plugin and installs its patches."""

from functools import partial
from importlib import import_module

from fairseq.distributed import utils as distributed_utils

from fairseq_mnmt.plugins import load_plugins
from fairseq_mnmt.tasks.command_line import reading
from fairseq_mnmt.tasks.patches import arguments, generation, tracebacks

tracebacks.hide_for_bad_input()
tracebacks.hide_for_lost_output()
load_plugins()
_loop = import_module(f"{__name__}.loop")  # It registers our parts, with what plugins have added.

arguments.amend(reading.rewrite, reading.read)
generation.let_tasks_load_models()
distributed_utils.call_main = partial(_loop.hand_over, distributed_utils.call_main)
