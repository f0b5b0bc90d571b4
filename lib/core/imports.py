"""Import a library without the slow parts of it that we never use."""

import sys
from importlib import import_module

UNUSED = (
    "scipy._external.array_api_compat",  # it loads all of NumPy, with f2py and pytest
    "scipy._lib._array_api",  # which hands that on
    "orloge",  # PuLP's parser of logs, with pydantic
)


def import_sparingly(module: str) -> None:
    """The `UNUSED` modules become lazy imports (PEP 810), so they still load if they are needed.

    Only for our commands: the mode holds for the whole process, and so for a user's other threads.
    """
    if module in sys.modules:
        return
    mode, users_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    try:
        sys.set_lazy_imports_filter(lambda _importer, name, _names: name.startswith(UNUSED))
        sys.set_lazy_imports("all")
        import_module(module)
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(users_filter)
