"""Everything that imports fairseq. Importing this registers the plugin and installs its patches."""

from importlib import import_module

from fairseq_mnmt.plugins import load_plugins
from fairseq_mnmt.tasks import tracebacks

tracebacks.hide_for_bad_input()
tracebacks.hide_for_lost_output()
load_plugins()  # first, since what we register has the flags of their schemes and objectives
import_module(f"{__name__}.task")
import_module(f"{__name__}.patches").install()
