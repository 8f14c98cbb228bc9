"""Keeping a slow import out of our own processes."""

import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("atlas commands run without pandas", name=name)


def block_pandas() -> None:
    """Where pandas is installed pyarrow imports it, which takes a quarter of a second and serves no command.

    A None in `sys.modules` would not do: pyarrow's compiled code takes it for the module.
    """
    if "pandas" not in sys.modules:
        sys.meta_path.insert(0, _NoPandas)
