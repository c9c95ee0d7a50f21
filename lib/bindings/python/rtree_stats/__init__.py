"""Regression trees, honest generalized random forests and kernel estimators."""

from . import risk
from ._estimator import Prediction
from ._native import call_unchecked as _call_unchecked
from ._native import decode_string as _decode_string
from ._options import OPTIONS
from .effects import (
    CausalForest,
    CausalSurvivalForest,
    EffectEstimates,
    InstrumentalForest,
    MultiArmForest,
)
from .errors import (
    ArgumentTypeError,
    CallbackError,
    FileError,
    InvalidArgumentError,
    InvalidDataError,
    InvalidModelError,
    InvalidOptionError,
    LimitExceededError,
    OutOfMemoryError,
    RtreeError,
    RtreeWarning,
    UnsupportedError,
)
from .forest import Forest, ProbabilityForest, QuantileForest, RegressionForest, SurvivalForest
from .kernel import Kernel, KernelClassifier, KernelDensity, KernelRegression
from .panels import PanelForest
from .policies import ArmMatrix, BudgetCurve, PolicyTree
from .score import SCORES, Score
from .series import lag
from .table import Report, Table
from .tree import CausalTree, ClassificationTree, RegressionTree, Tree

__version__ = _decode_string(_call_unchecked("version_string"))
_version_number = int(_call_unchecked("version_number"))
VERSION = (_version_number // 10000, _version_number // 100 % 100, _version_number % 100)
SIMD = _decode_string(_call_unchecked("simd_name"))

__all__ = [
    "OPTIONS",
    "SCORES",
    "SIMD",
    "VERSION",
    "ArgumentTypeError",
    "ArmMatrix",
    "BudgetCurve",
    "CallbackError",
    "CausalForest",
    "CausalSurvivalForest",
    "CausalTree",
    "ClassificationTree",
    "EffectEstimates",
    "FileError",
    "Forest",
    "InstrumentalForest",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidModelError",
    "InvalidOptionError",
    "Kernel",
    "KernelClassifier",
    "KernelDensity",
    "KernelRegression",
    "LimitExceededError",
    "MultiArmForest",
    "OutOfMemoryError",
    "PanelForest",
    "PolicyTree",
    "Prediction",
    "ProbabilityForest",
    "QuantileForest",
    "RegressionForest",
    "RegressionTree",
    "Report",
    "RtreeError",
    "RtreeWarning",
    "Score",
    "SurvivalForest",
    "Table",
    "Tree",
    "UnsupportedError",
    "lag",
    "risk",
]
