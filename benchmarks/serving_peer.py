"""The peer of `serving.py`: FastAPI around ONNX Runtime, written for speed. `MODEL` names the ONNX file."""

import os

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from joblib import cpu_count
from pydantic import BaseModel


def open_session(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(os.environ["MODEL"], options)


# One thread is fastest for one row, and all of them for a batch.
single_thread_session, parallel_session = open_session(1), open_session(cpu_count())
COLUMNS = [f"x{index}" for index in range(single_thread_session.get_inputs()[0].shape[1])]
app = FastAPI()


class Rows(BaseModel):
    rows: list[dict[str, float]]


def predict_rows(rows):
    values = np.array([[row[column] for column in COLUMNS] for row in rows], np.float32)
    labels, probabilities = (single_thread_session if len(rows) == 1 else parallel_session).run(None, {"rows": values})
    class_probabilities = [{"0": no, "1": yes} for no, yes in probabilities.tolist()]
    return Response(
        orjson.dumps({"predictions": labels.tolist(), "probabilities": class_probabilities}),
        media_type="application/json",
    )


@app.post("/validated")
async def predict_validated(body: Rows):
    """Predict with a Pydantic request body, as FastAPI's documentation recommends."""
    return predict_rows(body.rows)


@app.post("/raw")
async def predict_raw(request: Request):
    """Predict without validation."""
    return predict_rows(orjson.loads(await request.body())["rows"])
