"""Pydantic specs of all learners. Importing this package loads neither Numba nor scikit-learn."""

from typing import TYPE_CHECKING

from .auto import AutoSpec
from .base import BaseSpec, Shape, build_spec_union
from .base_learners import KnnSpec, LinearSpec, MlpSpec, SvmSpec
from .ensembles import AdaBoostSpec, BaggingSpec, BlendingSpec, StackingSpec, VotingSpec
from .planning import Plan, parse_spec, plan
from .search import SearchSpec
from .trees import ExtraTreesSpec, GradientBoostingSpec, RandomForestSpec, TreeSpec

if TYPE_CHECKING:
    from .base import Spec
else:
    Spec = build_spec_union()  # after the imports above, which register every kind

__all__ = [
    "AdaBoostSpec",
    "AutoSpec",
    "BaggingSpec",
    "BaseSpec",
    "BlendingSpec",
    "ExtraTreesSpec",
    "GradientBoostingSpec",
    "KnnSpec",
    "LinearSpec",
    "MlpSpec",
    "Plan",
    "RandomForestSpec",
    "SearchSpec",
    "Shape",
    "Spec",
    "StackingSpec",
    "SvmSpec",
    "TreeSpec",
    "VotingSpec",
    "parse_spec",
    "plan",
]
