"""The checks that `fairseq-train` begins with, without the training."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairseq import options

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.flags import check_limits
from fairseq_mnmt.tasks.catalogue import Component
from fairseq_mnmt.tasks.config_file import words_of


def rehearse(flags: Mapping[str, str]) -> None:
    """Raise what a new run with these flags would be told. It writes nothing."""
    logging.disable(logging.INFO)
    try:
        with TemporaryDirectory() as folder:
            own = {"task": "mnmt", "save_dir": folder, "log_file": f"{folder}/log"}
            words = words_of({**flags, **own})
            args = options.parse_args_and_arch(options.get_training_parser(), words)
    finally:
        logging.disable(logging.NOTSET)
    check_limits(Component("arch", args.arch).config, args)
    given: dict[str, Any] = {
        x.name: getattr(args, x.name, x.default) for x in fields(MixtureOptions)
    }
    Mixture(Store(Path(args.data)), MixtureOptions(**given), args.max_update)
