"""What the functions of the package answer with."""

from ._base import Result
from ._benchmark import Benchmark, Ratio, StepTime, Timing
from ._checks import Gap, Merge, NonStandard, OutputCheck, PlacedNode, Portability, Repair, Trial, Verification
from ._explanation import Explanation, NearMiss, Rewrite
from ._looks import Diff, Inspection, Page, Passes, PassInfo, Region
from ._optimization import Activity, Bisection, Census, LevelOutcome, Levels, Optimization, Tuning, TuningTrial
from ._proof import Counts, Proof, Refutation, Verdict
from ._quantization import OutputLoss, Quantization, RaisedLayer

__all__ = [
    "Activity",
    "Benchmark",
    "Bisection",
    "Census",
    "Counts",
    "Diff",
    "Explanation",
    "Gap",
    "Inspection",
    "LevelOutcome",
    "Levels",
    "Merge",
    "NearMiss",
    "NonStandard",
    "Optimization",
    "OutputCheck",
    "OutputLoss",
    "Page",
    "PassInfo",
    "Passes",
    "PlacedNode",
    "Portability",
    "Proof",
    "Quantization",
    "RaisedLayer",
    "Ratio",
    "Refutation",
    "Region",
    "Repair",
    "Result",
    "Rewrite",
    "StepTime",
    "Timing",
    "Trial",
    "Tuning",
    "TuningTrial",
    "Verdict",
    "Verification",
]
