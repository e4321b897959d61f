"""Random forest (Breiman, 2001)."""

from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..solvers.forest import fit_forest
from ..specs.trees import RandomForestSpec


def fit(spec: RandomForestSpec, data: TrainingData, context: FitContext) -> FitResult:
    return fit_forest(spec, data, context, splitter="best")
