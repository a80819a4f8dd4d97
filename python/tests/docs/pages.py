"""The Markdown pages of the repository, read as blocks of code and the prose around them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_BLOCK = re.compile(r"^(?:<!-- ([a-z ]+): ([^\n]+) -->\n)?( *)```([^\n]*)\n(.*?)^\3```$", re.DOTALL | re.MULTILINE)


@dataclass
class Command:
    """A command line, the exit status that its comment promises, and the lines that the page shows it printing."""

    words: list[str]
    status: int
    shown: list[str] | None


@dataclass
class Block:
    """A fenced block, with the `key: value` of the HTML comment above it."""

    language: str
    code: str
    notes: dict[str, str]

    def commands(self) -> Iterator[Command]:
        code = self.code.replace("\\\n", " ")
        if self.language == "sh":
            yield from (_command(line, None) for line in code.splitlines() if shlex.split(line, comments=True))
        elif self.language == "console":
            for step in re.split(r"(?m)^\$ ", code)[1:]:
                line, *shown = step.splitlines()
                yield _command(line, shown)


def _command(line: str, shown: list[str] | None) -> Command:
    status = re.search(r"# exits with (\d)$", line)
    return Command(shlex.split(line, comments=True), int(status[1]) if status else 0, shown)


def blocks(text: str) -> list[Block]:
    return [
        Block(language, code, {key: value} if key else {}) for key, value, _, language, code in _BLOCK.findall(text)
    ]


def prose(text: str) -> str:
    return _BLOCK.sub("", text)


def anchors(text: str) -> set[str]:
    """The fragments that GitHub gives to the headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the fragment of each link that stays within the repository."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page.read_text(encoding="utf-8"))):
        if "://" not in link:
            path, _, fragment = link.partition("#")
            yield (page.parent / path).resolve() if path else page, fragment
