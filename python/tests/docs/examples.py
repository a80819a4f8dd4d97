"""Running the examples of a page, in order and in one folder, as a reader would."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

import graphwright as gw

from .pages import ROOT, Block, Command

COMMAND = ["-m", "graphwright"]
# An installed package's entry point has the module's name, so naming it here does not load it twice.
PYTEST = ["-m", "pytest", "-q", "-p", "graphwright.testing.plugin"]
PROGRAM = "test_page.py"


def python(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Runs another interpreter that finds the same graphwright."""
    path = os.pathsep.join([str(Path(gw.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def run_examples(blocks: list[Block], folder: Path) -> None:
    program = "\n".join(block.code for block in blocks if block.language == "python" and "not run" not in block.notes)
    (folder / PROGRAM).write_text(program, encoding="utf-8")
    for block in blocks:
        if path := block.notes.get("file"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(block.code, encoding="utf-8")
        if path := block.notes.get("quoted from"):
            assert block.code in (ROOT / path).read_text(encoding="utf-8"), f"{path} no longer holds\n{block.code}"
        if block.language == "python":
            compile(block.code, "the page", "exec")
        for command in block.commands():
            if arguments := _arguments(command):
                (_parse if "not run" in block.notes else _run)(command, arguments, folder)
    if program:
        done = python(folder, PROGRAM)
        assert done.returncode == 0, done.stderr


def _arguments(command: Command) -> list[str] | None:
    """The interpreter's arguments for a command, or None for one that installs, builds or tests the project."""
    match command.words:
        case ["graphwright", *rest] | ["cargo", "run", "--", *rest] | ["cargo", "run", "--release", "--", *rest]:
            return [*COMMAND, *rest]
        case ["pytest", *rest]:
            return [*PYTEST, *rest]
    return None


def _run(command: Command, arguments: list[str], folder: Path) -> None:
    done = python(folder, *arguments)
    line = " ".join(command.words)
    assert done.returncode == command.status, f"`{line}` exits with {done.returncode}\n{done.stdout}{done.stderr}"
    if command.shown is not None:
        pattern = "".join(r"(?:.*\n)*" if shown == "..." else re.escape(shown) + "\n" for shown in command.shown)
        assert re.fullmatch(pattern, done.stdout), f"`{line}` prints\n{done.stdout}"


def _parse(command: Command, arguments: list[str], folder: Path) -> None:
    """In an empty folder, a well-formed command gets as far as looking for its model."""
    (empty := folder / "empty").mkdir(exist_ok=True)
    error = python(empty, *arguments).stderr
    assert "no such file" in error.lower(), f"`{' '.join(command.words)}` is not understood\n{error}"
