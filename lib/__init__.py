"""Graph4BiLO: learned bilevel optimisation. Installed, this package is `graph4bilo`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

if TYPE_CHECKING:
    from .api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Load the API on first use: it draws on the stage scripts, which draw on this package."""
    if name == "__all__" or name not in ("api", "cli") and not name.startswith("_"):
        return getattr(import_module(".api", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
