"""Text for a terminal, in which users' names stay text."""

import re
from collections.abc import Iterable, Sequence


def plain(value: object) -> str:
    """With control codes and undecodable bytes spelled out."""
    unsafe = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda match: repr(match[0])[1:-1], str(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*("-" if cell is None else plain(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=120).print(table)
