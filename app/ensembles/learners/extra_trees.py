"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006)."""

from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..solvers.forest import fit_forest
from ..specs.trees import ExtraTreesSpec


def fit(spec: ExtraTreesSpec, data: TrainingData, context: FitContext) -> FitResult:
    return fit_forest(spec, data, context, splitter="random")
