"""Keeping a slow import out of our own processes."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _NoPandas(MetaPathFinder, Loader):
    """Looking pandas up has to work, since torch does that. Only importing it fails."""

    def find_spec(self, fullname: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname == "pandas" else None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError("atlas commands run without pandas", name="pandas")


def block_pandas() -> None:
    """Where pandas is installed pyarrow imports it, which takes a quarter of a second and serves no command.

    A None in `sys.modules` would not do: pyarrow's compiled code takes it for the module.
    """
    if "pandas" not in sys.modules:
        sys.meta_path.insert(0, _NoPandas())
