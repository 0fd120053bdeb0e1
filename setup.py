"""Installs the start-up hook beside the package. All other settings are in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK_SOURCE = "fairseq_mnmt/tasks/startup_hook.py"
HOOK_MODULE = "_fairseq_mnmt_hook"


class BuildWithHook(build_py):
    """Adds the hook as a top-level module, and the `.pth` file that makes Python import it."""

    def run(self) -> None:
        super().run()
        # An editable install packs only what is written to `install_lib`.
        install_lib = self.get_finalized_command("install").install_lib
        root = Path(install_lib if self.editable_mode else self.build_lib)
        root.mkdir(parents=True, exist_ok=True)
        self.copy_file(HOOK_SOURCE, str(root / f"{HOOK_MODULE}.py"))
        (root / "fairseq_mnmt.pth").write_text(f"import {HOOK_MODULE}; {HOOK_MODULE}.install()\n")


setup(cmdclass={"build_py": BuildWithHook})
