"""A target's table, in the format that src/target/table.rs reads and describes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from operator_types import GROUPS, grouped

ALL_LATER = 1 << 30


@dataclass(frozen=True)
class Line:
    """One way in which an operator runs."""

    operator: str
    first: int
    last: int = ALL_LATER
    types: Mapping[str, frozenset[str]] = field(default_factory=dict)
    mark: str = ""

    def __str__(self) -> str:
        """Its text in the table."""
        opsets = f"{self.first}-{self.last if self.last < ALL_LATER else ''}"
        types = (f"{slot}={','.join(grouped(set(names)))}" for slot, names in sorted(self.types.items()))
        return " ".join([self.operator, opsets, *types, self.mark]).strip()


@dataclass(frozen=True)
class Limits:
    """The files that a runtime loads."""

    newest_opset: int
    newest_ir_version: int


@dataclass(frozen=True)
class Table:
    """What one runtime takes. `types` names the element types that were tried, unless the lines cover all."""

    runtime: str
    source: str
    limits: Limits
    lines: Sequence[Line]
    types: Sequence[str] = ()

    def __str__(self) -> str:
        """The file."""
        header = [
            "# scripts/probe_targets.py writes this file. ../table.rs describes its format.",
            "format 1",
            f"runtime {self.runtime}",
            f"source {self.source}",
            f"opsets 1-{self.limits.newest_opset}",
            f"ir-version {self.limits.newest_ir_version}",
            *(f"group {name} {members}" for name, members in GROUPS.items()),
            *([f"types {','.join(self.types)}"] if self.types else []),
        ]
        return "\n".join([*header, "", *map(str, join_opsets(join_types(self.lines)))])


def join_types(lines: Iterable[Line]) -> list[Line]:
    """Makes one line of those that differ only in the types of one slot."""
    joined: list[Line] = []
    for line in sorted(lines, key=lambda line: (line.operator, line.first, str(line))):
        for index, other in enumerate(joined):
            if replace(other, types=line.types) != line or other.types.keys() != line.types.keys():
                continue
            if sum(names != other.types[slot] for slot, names in line.types.items()) <= 1:
                joined[index] = replace(
                    line, types={slot: names | other.types[slot] for slot, names in line.types.items()}
                )
                break
        else:
            joined.append(line)
    return joined


def join_opsets(lines: Iterable[Line]) -> list[Line]:
    """Makes one line of those that say the same about adjacent opsets. They must come in rising order."""
    joined: list[Line] = []
    for line in lines:
        for index, other in enumerate(joined):
            if other.last + 1 >= line.first and replace(other, first=line.first, last=line.last) == line:
                joined[index] = replace(other, last=max(other.last, line.last))
                break
        else:
            joined.append(line)
    return joined
