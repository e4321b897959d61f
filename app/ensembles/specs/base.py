"""The base class of all specs, and the field types and checks that they share."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from ...errors import ErrorDetail, InputError

_SPEC_CLASSES: list[type[BaseSpec]] = []  # every spec class with a `kind`, which names its module in `learners/`


@dataclass(frozen=True)
class Shape:
    """The properties of the training data that spec defaults and validation depend on."""

    row_count: int
    feature_count: int
    classes: tuple[str, ...] = ()  # empty for regression
    min_target: float = 0.0


class BaseSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # Whether the whole fit is one cluster task. Otherwise it submits its members, trials or tree blocks as tasks.
    is_single_task: ClassVar[bool] = True
    # Fields whose explicit null is a value, as in scikit-learn. In any other field, null selects the default.
    nullable_fields: ClassVar[frozenset[str]] = frozenset()

    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

    name: str | None = Field(None, min_length=1, max_length=100, description="The estimator's name in an ensemble.")
    random_state: int | None = Field(None, ge=0, lt=2**63, description="A random seed that overrides the job's seed.")

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in cls.model_fields:
            _SPEC_CLASSES.append(cls)

    def resolve(self, shape: Shape, path: str = "spec") -> Self:
        """Return this spec with defaults filled in for `shape`. Raises `InputError` for an invalid field at `path`."""
        return self

    def count_fits(self) -> int:
        """Return the maximum number of base models that this resolved spec trains. Each tree counts as one."""
        return 1

    def count_variants(self) -> int:
        """Estimate how many times `resolve` resolves each nested spec."""
        return 1

    def with_elapsed_time(self, seconds: float) -> Self:
        """Return this spec with `seconds` subtracted from its time limit, if it has one."""
        return self

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy in which the unset fields among `defaults` have the given values."""
        return self.model_copy(update={name: value for name, value in defaults.items() if self.is_unset(name)})

    def is_unset(self, name: str) -> bool:
        """Return whether the field `name` still needs its default."""
        return getattr(self, name) is None and not (name in self.nullable_fields and name in self.model_fields_set)


if TYPE_CHECKING:
    Spec = BaseSpec  # at run time, a forward reference that `build_spec_union` resolves


def build_spec_union() -> Any:
    """Return the discriminated union of all spec classes, and resolve their forward references to it."""
    union = Annotated[reduce(operator.or_, _SPEC_CLASSES), Field(discriminator="kind")]  # type: ignore[valid-type]
    for spec_class in _SPEC_CLASSES:
        spec_class.model_rebuild(_types_namespace={"Spec": union})
    return union


def make_field_error(path: str, field: str, message: str) -> InputError:
    return InputError(ErrorDetail(message, field=f"{path}.{field}"))


def require_classification(shape: Shape, path: str, field: str, value: object) -> None:
    """Raise `InputError` if the task is regression, for which `field` cannot have `value`."""
    if not shape.classes:
        message = f"`{field}` = {value!r:.100} is for classification, but the task is regression."
        raise make_field_error(path, field, message)


def _make_sample_size_metadata(*keywords: str) -> tuple[PlainValidator, WithJsonSchema]:
    """Return the validator and JSON schema of a field that takes a fraction, a count or one of `keywords`."""

    def validate_sample_size(value: Any) -> int | float | str:
        if isinstance(value, str) and value in keywords:
            return value
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**31:
            choices = ", ".join(map(repr, keywords))
            raise ValueError(f"must be a fraction up to 1.0, a count of at least 2, or one of {choices}")
        if value == 1 and isinstance(value, int):
            raise ValueError("the integer 1 is ambiguous: write 'all' (or 1.0), or 'one'")
        if value > 1 and isinstance(value, float):  # scikit-learn reads 2.0 as a fraction; JavaScript writes it as 2
            raise ValueError(f"a float is a fraction and must be at most 1.0: write a count as an integer, not {value}")
        return "all" if value == 1 else value

    schema = {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "enum": list(keywords)}]}
    return PlainValidator(validate_sample_size), WithJsonSchema(schema)


SampleSize = int | float | Literal["all", "one", "sqrt", "log2"]
RowSampleSize = Annotated[SampleSize, *_make_sample_size_metadata("all", "one")]
FeatureSampleSize = Annotated[SampleSize, *_make_sample_size_metadata("all", "one", "sqrt", "log2")]


def resolve_sample_size(size: SampleSize, total: int) -> int:
    """Convert `size` to a count out of `total` rows or features. An integer is returned as is, even above `total`."""
    if isinstance(size, str):
        return max(1, {"all": total, "one": 1, "sqrt": math.isqrt(total), "log2": total.bit_length() - 1}[size])
    return size if isinstance(size, int) else max(1, int(size * total))
