"""What the functions of the package answer with."""

from ._base import Result
from ._checks import Gap, NonStandard, OutputCheck, Portability, Repair, Trial, Verification
from ._explanation import Explanation, NearMiss, Rewrite
from ._optimization import Activity, Bisection, Census, LevelOutcome, Levels, Optimization, Tuning, TuningTrial
from ._proof import Counts, Proof, Refutation, Verdict
from ._quantization import OutputLoss, Quantization

__all__ = [
    "Activity",
    "Bisection",
    "Census",
    "Counts",
    "Explanation",
    "Gap",
    "LevelOutcome",
    "Levels",
    "NearMiss",
    "NonStandard",
    "Optimization",
    "OutputCheck",
    "OutputLoss",
    "Portability",
    "Proof",
    "Quantization",
    "Refutation",
    "Repair",
    "Result",
    "Rewrite",
    "Trial",
    "Tuning",
    "TuningTrial",
    "Verdict",
    "Verification",
]
