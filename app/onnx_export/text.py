"""String operations on (n_rows, 1) tensors."""

from .graph import Tensor


def split_text(text: Tensor, delimiter: str, *defaults: str) -> list[Tensor]:
    """Split `text` into `1 + len(defaults)` fields. `defaults` is appended so that absent fields have values."""
    padded = text.apply_op("StringConcat", "".join(delimiter + default for default in defaults))
    fields, _ = text.graph.add_node("StringSplit", padded, output_count=2, delimiter=delimiter)
    return [fields.apply_op("Gather", index, axis=2) for index in range(1 + len(defaults))]


def strip_whitespace(text: Tensor) -> Tensor:
    """Remove leading and trailing spaces."""
    fields, _ = text.graph.add_node("StringSplit", text, output_count=2, maxsplit=0)
    # If all rows are empty, the split has no fields, so an empty one is appended.
    empty_field = text.graph.add_op("Expand", "", text.apply_op("Shape")).apply_op("Unsqueeze", [2])
    return fields.apply_op("Concat", empty_field, axis=2).apply_op("Gather", 0, axis=2)
