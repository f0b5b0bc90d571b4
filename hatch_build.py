"""Put the stage scripts inside the package, with their imports renamed to match."""

import re
import shutil
import tempfile
from pathlib import Path

STAGES = ("gen_data", "train", "embed_solve", "ablate", "analyze")


def lay_out(root: Path, package: Path) -> None:
    """lib/ becomes the package, so that the wheel holds one top-level name."""
    shutil.copytree(root / "lib", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "stages").mkdir()
    (package / "stages" / "__init__.py").touch()
    for stage in STAGES:
        shutil.copy(root / f"{stage}.py", package / "stages")
    for file in package.rglob("*.py"):
        file.write_text(with_installed_names(file.read_text("utf-8")), "utf-8")


def with_installed_names(source: str) -> str:
    start = r"(?m)^( *(?:lazy )?from )"
    source = re.sub(rf"{start}lib\b", r"\1graph4bilo", source)
    source = re.sub(rf"{start}({'|'.join(STAGES)}) ", r"\1graph4bilo.stages.\2 ", source)
    # `import lib.x` binds the name `lib`, which no change to that one line can keep.
    if found := re.search(rf"(?m)^ *(lazy )?import (lib|{'|'.join(STAGES)})\b.*", source):
        raise ValueError(f"write `from ... import ...` in place of `{found[0].strip()}`")
    return source


def get_build_hook():
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class LayOut(BuildHookInterface):
        def initialize(self, version, build_data):
            self.scratch = tempfile.TemporaryDirectory()
            lay_out(Path(self.root), package := Path(self.scratch.name, "graph4bilo"))
            build_data["force_include"][str(package)] = "graph4bilo"

    return LayOut
