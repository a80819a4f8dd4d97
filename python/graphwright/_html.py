"""The pieces of a result's picture in a notebook. Every piece escapes what it is given: names come from files."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape


def line(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def lines(texts: Iterable[str]) -> str:
    return "".join(map(line, texts))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table, or nothing if it has no rows."""
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    head = "".join(f'<th style="text-align: left">{escape(title)}</th>' for title in header)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else ""


def ports(inputs: Mapping[str, str], outputs: Mapping[str, str]) -> str:
    """The declared types of a model's inputs and outputs."""
    sides = (("input", inputs), ("output", outputs))
    return table(("", "name", "type"), ((side, *port) for side, declared in sides for port in declared.items()))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = "-" if value is None else f"{value:.1e}" if isinstance(value, float) and value else str(value)
    return f'<td style="text-align: {"left" if isinstance(value, str) else "right"}">{escape(text)}</td>'
