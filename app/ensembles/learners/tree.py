"""One decision tree."""

from ..core.context import FitContext
from ..core.data import TrainingData
from ..core.model import FitResult
from ..solvers.forest import fit_bagged_trees
from ..specs.trees import TreeSpec


def fit(spec: TreeSpec, data: TrainingData, context: FitContext) -> FitResult:
    return fit_bagged_trees(spec, data, context)
