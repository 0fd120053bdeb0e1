"""Every name of another package that is replaced, and why. Other tasks run as they did."""

import sys
from functools import partial, update_wrapper
from typing import Any

from fairseq import options
from fairseq.distributed import utils as distributed_utils

from fairseq_mnmt.tasks import command_line, startup_hook, train_command

PATCHED = {
    # By startup_hook.py, before fairseq reads its first flag.
    "dataclasses.dataclass": "fairseq and hydra have defaults that Python 3.11 refuses",
    "hydra.core.plugins.pkgutil": "hydra calls `find_module`, which Python 3.12 removed",
    "fairseq.dataclass.utils.interpret_dc_type": "it cannot read Python 3.14's `Optional`",
    "fairseq.utils.import_user_module": "--user-dir is a path, and we are an installed package",
    "fairseq_cli.generate.main": "it opens no export or folder, takes no pivot, and escapes text",
    "fairseq_cli.interactive.main": "likewise, and it strips lines",
    # By `install`.
    "fairseq.options.parse_args_and_arch": "a task has no say in other components' flags",
    "fairseq.distributed.utils.call_main": "fairseq-train and -validate hand over here",
    # By tracebacks.py, which also sets Python's hooks for uncaught errors.
    "logging.StreamHandler.handleError": "it prints a traceback for each line of a lost log",
    # For one run, by log.py and launch.py.
    "fairseq.logging.metrics.MetersDict": "it is slow with a meter for each direction",
    "torch.cuda.device_count": "fairseq starts one worker for each GPU, even with --cpu",
}


def install() -> None:
    """Each wrapper gets the original as its first argument."""
    wrapper: Any
    for module, name, wrapper in [
        (options, "parse_args_and_arch", command_line.parse_args_and_arch),
        (distributed_utils, "call_main", train_command.hand_over),
    ]:
        original = getattr(module, name)
        setattr(module, name, update_wrapper(partial(wrapper, original), original))
    script = sys.modules["__main__"]  # The hook does not see what `python -m` runs.
    if getattr(getattr(script, "__spec__", None), "name", None) in startup_hook.SCRIPTS:
        startup_hook.hand_over_main(script)
