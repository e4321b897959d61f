"""Loading a stored model."""

from ...db import blobs
from ...db.database import Database
from ...ensembles.serialization import model_file
from ...inference.predictor import Predictor, build_predictor
from ..monitoring.input_counts import InputCounter
from . import refs


def load_predictor(database: Database, *, model_id: str) -> Predictor:
    with database.begin_read() as session:
        row = refs.get_model_row(session, model_id)
    predictor = build_predictor(model_id, model_file.load_document(blobs.read_blob(database, row.file_blob)))
    predictor.version = row.version
    return predictor


def load_monitored_predictor(database: Database, *, model_id: str) -> Predictor:
    """Load a model and attach an `InputCounter`, so that its inputs are monitored for drift."""
    predictor = load_predictor(database, model_id=model_id)
    if (profile := predictor.load_drift_profile()) is not None:
        predictor.input_counter = InputCounter(database, model_id, profile)
    return predictor
