"""The `random_state` of a spec that an ensemble fits many times."""

from .base import BaseSpec


def clear_random_states(spec: BaseSpec) -> BaseSpec:
    """Return `spec` without a `random_state` at any depth, so that each member is seeded separately."""
    update: dict[str, object] = {"random_state": None}
    for field, value in spec:
        if isinstance(value, BaseSpec):
            update[field] = clear_random_states(value)
        elif isinstance(value, list):
            update[field] = [clear_random_states(item) if isinstance(item, BaseSpec) else item for item in value]
    return spec.model_copy(update=update)
