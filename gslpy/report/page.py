"""Sections of results, as Markdown and as one self-contained page."""

import base64
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np


class Section(NamedTuple):
    title: str
    text: str
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    figure: bytes = b""  # a PNG
    brief: bool = False  # whether the recipe also prints it
    caption: bool = False  # whether the text means nothing without the figure


def main_table(rows: list[dict[str, Any]], metric: str, digits: int) -> Section:
    spread = len(rows[0]["test_by_seed"]) > 1
    table = [["Training share", "System", "Dev", "Test", "95% interval", *["Deviation over random seeds"] * spread]]
    for row in rows:
        name = f"best ({row['chosen']})" if "chosen" in row else row["system"]
        figures = [f"{value:.{digits}f}" for value in (row["dev"], row["test"], *row["test_interval"])]
        seeds = [f"{np.std(row['test_by_seed'], ddof=1):.{digits}f}"] if spread else []
        table.append([f"{row['fraction']}%", name, *figures[:2], " to ".join(figures[2:]), *seeds])
    return Section(metric, "Options are chosen on dev, and so is the best system.", table, brief=True)


def _plain(text: str) -> str:
    """Names from a corpus stay text: they cannot open a tag, a link or a table cell."""
    return re.sub(r"([\\`*_|<>&]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def markdown_table(table: Sequence[Sequence[str]]) -> str:
    cells = [[_plain(cell) for cell in row] for row in table]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def as_markdown(title: str, sections: Sequence[Section]) -> str:
    blocks = [f"# {_plain(title)}"]
    for section in sections:
        if not section.caption:
            blocks += [f"## {_plain(section.title)}", _plain(section.text)]
            blocks += [markdown_table(section.table)] if section.table else []
    return "\n\n".join(blocks) + "\n"


def as_html(title: str, sections: Sequence[Section]) -> str:
    import jinja2

    template = jinja2.Template((files(__package__) / "report.html.j2").read_text("utf-8"), autoescape=True)
    return str(template.render(title=title, sections=sections, encode=lambda png: base64.b64encode(png).decode()))
