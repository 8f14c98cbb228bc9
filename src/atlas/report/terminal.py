"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text


def plain_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> Padding:
    """The leading columns are aligned left, the rest right. No cell is read as markup."""
    columns = (
        Column(Text(header), justify="left" if position < text_columns else "right", overflow="fold")
        for position, header in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return Padding(table, (0, 0, 1, 2), expand=False)
