"""Everything that imports fairseq. Importing this registers the plugin and installs its patches."""

from importlib import import_module

from fairseq_mnmt.checkpoints.checkpoint import write_state
from fairseq_mnmt.plugins import load_plugins
from fairseq_mnmt.tasks.command_line import reading
from fairseq_mnmt.tasks.patches import arguments, generation, tracebacks, train_loop
from fairseq_mnmt.tasks.patches.trainer import Hooks
from fairseq_mnmt.tasks.training import lineage

tracebacks.hide_for_bad_input()
tracebacks.hide_for_lost_output()
load_plugins()
# These two take in what plugins have added, and register all else that they import.
import_module(f"{__name__}.architectures")
import_module(f"{__name__}.task")

arguments.amend(reading.rewrite, reading.read)
generation.let_tasks_load_models()
train_loop.take_over("mnmt", Hooks(lineage.start_of, write_state))
