"""The drift report: how a model's recent inputs differ from its training rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import get_args

import numpy as np

from ...analysis.drift import FIRST_VALUE_BIN, MISSING_BIN, UNSEEN_BIN, DriftStatus
from ...arrays import FloatArray
from ...db.database import Database
from ...errors import ConflictError
from ...inference.predictor import Predictor
from ...json_types import Json
from ...tables.parsing.categories import Label, format_label
from . import input_counts


def build_drift_report(database: Database, *, predictor: Predictor, hours: int) -> Json:
    """Compare the inputs of the last `hours` with the training rows. Features are sorted by severity of drift."""
    if (profile := predictor.load_drift_profile()) is None:
        raise ConflictError("This model's file has no profile of its training rows, so drift cannot be computed.")
    recent_counts = input_counts.load_recent_counts(database, model_id=predictor.id, hours=hours, profile=profile)
    row_count = round(recent_counts[0].sum())
    psi_values, statuses = profile.compute_drift(recent_counts)
    schema = predictor.schema
    entries: list[Json] = []
    for index, (column_name, feature) in enumerate(zip(schema.feature_columns, schema.features, strict=True)):
        training_fractions = profile.training_counts[index] / profile.training_counts[index].sum()
        fractions = [
            {"training": float(training_fraction), "recent": float(recent_count / row_count) if row_count else None}
            for training_fraction, recent_count in zip(training_fractions, recent_counts[index], strict=True)
        ]
        edges = profile.bin_edges[index, np.isfinite(profile.bin_edges[index])]
        if is_category := profile.is_category[index]:
            bin_labels = _describe_category_bins(feature.levels, edges)
        else:
            bin_labels = _describe_numeric_bins(edges, *profile.value_ranges[:, index].tolist())
        value_bins = zip(bin_labels, fractions[FIRST_VALUE_BIN:], strict=False)
        entries.append(
            {
                "column": column_name,
                "part": feature.part or None,
                "type": "category" if is_category else "number",
                "status": statuses[index],
                "psi": float(psi_values[index]) if row_count else None,
                "missing": fractions[MISSING_BIN],
                "unseen": fractions[UNSEEN_BIN],
                "bins": [label | fraction for label, fraction in value_bins if any(fraction.values())],
            }
        )
    entries.sort(key=lambda entry: (get_args(DriftStatus).index(entry["status"]), entry["psi"] or 0), reverse=True)
    status = entries[0]["status"]
    return {"model_id": predictor.id, "hours": hours, "rows": row_count, "status": status, "columns": entries}


def _describe_category_bins(levels: Sequence[Label], codes: FloatArray) -> Iterator[Json]:
    yield {"label": "rarer levels"}
    for code in codes.astype(int).tolist():
        yield {"label": format_label(levels[code]), "level": levels[code]}


def _describe_numeric_bins(edges: FloatArray, minimum: float, maximum: float) -> Iterator[Json]:
    lower_edges = [minimum, *edges.tolist()]
    for low, high in pairwise(lower_edges):
        yield {"label": f"{low:g} to under {high:g}", "low": low, "high": high}
    low = lower_edges[-1]
    yield {"label": f"{low:g}" if low == maximum else f"{low:g} to {maximum:g}", "low": low, "high": maximum}
