"""Model metadata for tests that insert model rows without training."""

from ensemblery.db.model_metadata import ModelMetadata, StoredDescription, StoredDetails, StoredSummary

# Each part is written as release 0.1.0 stored it.
SUMMARY_JSON = {"kind": "tree", "task": "classification", "target": "churn", "metrics": None, "oob_score": None}
DESCRIPTION_JSON = {
    "classes": [False, True],
    "spec": {"kind": "tree"},
    "oob_rows": None,
    "feature_importances": {"age": 1.0},
    "importance_method": "impurity",
    "permutation_importances": None,
    "features": ["age"],
    "example": {"age": 50},
    "rows": 60,
    "seed": 0,
    "weight": None,
    "exclude": [],
    "evaluation": {"method": "none", "folds": None, "holdout": None, "group": None, "time": None},
    "size": 3592,
    "training_seconds": 0.078,
    "warnings": [{"code": "odd_cells", "message": "One cell is not a number.", "column": "age"}],
    "scored_rows": None,
}
DETAILS_JSON = {"details": {}, "oob_curve": None, "error_rises": None}

MODEL_METADATA = ModelMetadata(
    StoredSummary.model_validate(SUMMARY_JSON),
    StoredDescription.model_validate(DESCRIPTION_JSON),
    StoredDetails.model_validate(DETAILS_JSON),
)
