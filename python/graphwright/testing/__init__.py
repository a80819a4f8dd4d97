"""Golden tests of your own models and rules, in the formats of `graphwright golden`.

These functions raise `AssertionError`, so they work under any test runner. Under pytest, the `graphwright_golden`
fixture calls them, chooses where snapshots go, and blesses when pytest is run with `--graphwright-bless`.
"""

from ._golden import GoldenMismatch, check_cases, check_model, find_cases

__all__ = ["GoldenMismatch", "check_cases", "check_model", "find_cases"]
