"""The base class of the specs that have a `class_weight` field."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat

from .base import BaseSpec, Shape, make_field_error, require_classification


class ClassWeightedSpec(BaseSpec):
    class_weight: Literal["balanced"] | dict[str, NonNegativeFloat] | None = Field(
        None, description="Weights by class label, or `balanced` for weights inversely proportional to class frequency."
    )

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        if self.class_weight is not None:
            require_classification(shape, path, "class_weight", self.class_weight)
        if isinstance(self.class_weight, dict):
            if unknown_labels := [label for label in self.class_weight if label not in shape.classes]:
                labels = ", ".join(map(repr, shape.classes[:20]))
                message = f"The target has no class {unknown_labels[0]!r}. Its classes are {labels}."
                raise make_field_error(path, "class_weight", message)
            if not any(self.class_weight.get(label, 1) for label in shape.classes):
                raise make_field_error(path, "class_weight", "`class_weight` needs at least one weight above 0.")
        return self
