"""Python has all that the command has: a function for each subcommand, and a keyword for each flag."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

import pytest

import graphwright as gw
from graphwright import _native, testing

# The subcommands whose work is not done by the function of the same name.
FUNCTIONS: dict[str, list[Callable[..., Any]]] = {
    "run": [gw.Session.__init__, gw.Session.run, gw.generate_inputs],
    "golden": [testing.check_cases],
}

# The flags whose keyword is not their own name with underscores.
KEYWORDS = {
    "dim": "dims",
    "from": "inputs_at",
    "no-times": "times",
    "no-verify": "verify",
    "pass": "pass_name",
    "range": "ranges",
    "remove-metadata": "metadata",
    "shape": "shapes",
    "to": "outputs_at",
}

# What Python does by its own means.
WITHOUT_KEYWORD = {
    "help": "the docstring",
    "json": "`to_dict()`",
    "run --decode": "`Session.decode`",
    "run --output": "`numpy.savez`",
    "run --repeat": "a loop, or `bench`",
}


def help_of(capfd: pytest.CaptureFixture[str], *words: str) -> str:
    assert _native.main(["graphwright", *words, "--help"]) == 0
    return capfd.readouterr().out


def keywords_of(function: Callable[..., Any]) -> set[str]:
    """The parameters, with those that `**options: Unpack[...]` stands for."""
    keywords = set()
    for parameter in inspect.signature(function).parameters.values():
        if unpacked := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            keywords |= set(getattr(sys.modules[function.__module__], unpacked[1]).__annotations__)
        else:
            keywords.add(parameter.name)
    return keywords


def missing_flags(command: str, text: str) -> list[str]:
    functions = FUNCTIONS.get(command) or [getattr(gw, command)]
    keywords = set().union(*map(keywords_of, functions))
    flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", text, re.MULTILINE)
    assert "json" in flags, text
    wanted = (flag for flag in flags if not {flag, f"{command} --{flag}"} & set(WITHOUT_KEYWORD))
    return [f"{command} --{flag}" for flag in wanted if KEYWORDS.get(flag, flag.replace("-", "_")) not in keywords]


def test_every_flag_of_every_subcommand_has_a_keyword(capfd: pytest.CaptureFixture[str]) -> None:
    listed = help_of(capfd).partition("Commands:")[2].partition("Options:")[0]
    commands = [name for name in re.findall(r"^  (\S+)", listed, re.MULTILINE) if name != "help"]
    assert {"optimize", "merge", "golden"} <= set(commands)
    assert [flag for command in commands for flag in missing_flags(command, help_of(capfd, command))] == []


def test_a_new_flag_would_be_noticed(capfd: pytest.CaptureFixture[str]) -> None:
    text = help_of(capfd, "optimize") + "      --brand-new <N>  Does something\n"
    assert missing_flags("optimize", text) == ["optimize --brand-new"]
