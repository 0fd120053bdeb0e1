"""`mnmt study`."""

import logging
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from fairseq_mnmt.cli.evaluate import run_evaluate
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import REQUIRED, as_repeated, flag

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    file: Path = flag(REQUIRED, "the corpus, the flags to vary, and what to score", names="YAML")
    corpus: Path | None = flag(
        None, "where the file's relative paths start (default: the file's folder)", "FOLDER"
    )
    destdir: Path | None = flag(
        None, "for data, models and reports (default: the file's name without .yaml)", "FOLDER"
    )
    set: Annotated[list[str], as_repeated] = flag(
        (),
        "a flag for every run, whatever the file says; may be repeated",
        "KEY=X",
        action="append",
    )
    jobs: int | None = flag(None, "runs at a time (default: one a GPU, or else a core)", least=1)
    print_jobs: bool = flag(False, "prepare, and print a command for each run that is not done")


def run_study(options: StudyOptions) -> None:
    root = (options.destdir or Path(options.file.stem)).absolute()
    corpus = options.corpus or options.file.parent
    for name, folder in {"--corpus": corpus, "--destdir": root}.items():
        if not folder.is_dir() and (folder.exists() or folder is options.corpus):
            raise MnmtError(f"{name}: {folder} is not a folder.")

    from fairseq_mnmt.api.study.file import StudyFile  # These import fairseq.
    from fairseq_mnmt.api.study.plan import Planner
    from fairseq_mnmt.api.study.workers import train_all

    planner = Planner(StudyFile(options.file, options.set), root)
    with chdir(corpus):
        models, evaluation = planner.models(), planner.evaluation()
        jobs = {job.folder: job for model in models for job in model.jobs}.values()
        missing = [job for job in jobs if not job.is_done]
        logger.info(f"runs: {len(jobs)}, of which {len(jobs) - len(missing)} are done")
        if options.print_jobs:
            for job in missing:
                print(job.command)
            return
        failures = train_all(missing, options.jobs) if missing else []
        whole = [x for x in models if all(job.is_done for job in x.jobs)]
        try:
            if whole:
                named = tuple((each.system, str(each.folder)) for each in whole)
                run_evaluate(replace(evaluation, models=named))
        finally:
            for failure in failures:
                logger.error(failure)
    if failures:
        outcome = "the report leaves them out" if whole else "there is no report"
        raise MnmtError(
            f"{len(failures)} of {len(jobs)} runs failed, and {outcome}. The same command tries "
            "them again."
        )
