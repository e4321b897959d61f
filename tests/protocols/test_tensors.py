"""The tensor parser, tested against tritonclient's serializer and by fuzzing."""

import copy
import random

import ml_dtypes
import numpy as np
import orjson
import pytest
import tritonclient.http as triton
from ensemblery.errors import InputError
from ensemblery.protocols.inference_protocol import InferenceProtocolAdapter
from ensemblery.protocols.tensors import DATATYPES, parse_tensors
from ensemblery.services.registry.loading import load_predictor
from ensemblery.services.registry.process_state import ProcessState
from ensemblery.settings import Settings
from tritonclient.utils import triton_to_np_dtype

FUZZ_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    2**63,
    1e300,
    1.5,
    "",
    "x",
    "FP32",
    "BYTES",
    [],
    [[]],
    [2],
    [1, 2],
    [2, 1],
    {},
    [{}],
]
FUZZ_VALUES += [[0, 10**12], [10**12, 0], [10**9, 10**9], [[1], 2], {"binary_data_size": 8}, {"name": "predict"}]


def make_tensor(name, values, datatype, is_binary=True):
    values = np.array(values, ml_dtypes.bfloat16 if datatype == "BF16" else triton_to_np_dtype(datatype))
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values, is_binary)


def serialize_request(*inputs, **options):
    """Return the parsed JSON and the binary data of the request body that tritonclient would send."""
    body, json_length = triton.InferenceServerClient.generate_request_body(inputs, **options)
    return orjson.loads(body[:json_length]), body[json_length or len(body) :]


@pytest.mark.parametrize("datatype", DATATYPES)
def test_every_datatype_round_trips(datatype):
    values_by_prefix = {"BOOL": [True, False], "BYTES": ["", "é\0k"], "UINT": [0, 255], "INT": [-128, 127]}
    values = values_by_prefix.get(datatype.rstrip("0123456789"), [-1.5, 96])
    for is_binary in [True] if datatype == "BF16" else [True, False]:
        request, binary_data = serialize_request(
            make_tensor("before", [1], "INT8"), make_tensor("x", [values, values], datatype, is_binary)
        )
        shape, elements = parse_tensors(request["inputs"], memoryview(binary_data))["x"]
        assert (shape, list(elements)) == ([2, 2], values * 2)


def mutate_json(value, rng):
    """Return a copy of the JSON `value` with one random node deleted or replaced."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return copy.deepcopy(rng.choice(FUZZ_VALUES))
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value


def test_fuzzed_request_succeeds_or_raises_input_error(sqlite_api):
    training_csv = "x,wood,day,y\n" + "1,ash,2024-01-05,no\n9,oak,2024-03-06,yes\n" * 10
    model = sqlite_api.train(sqlite_api.upload(training_csv)["id"], "y", spec={"kind": "tree"})
    process_state = ProcessState(Settings(database_url=sqlite_api.database_url))
    predictor = load_predictor(process_state.database, model_id=model["id"])
    process_state.database.close()
    wood = ["ash", "oak"]
    day = ["2024-01-05", ""]
    outputs = [triton.InferRequestedOutput("predict"), triton.InferRequestedOutput("predict_proba", binary_data=False)]
    valid_requests = [
        serialize_request(
            make_tensor("x", [1, 9], "FP32"),
            make_tensor("wood", wood, "BYTES"),
            make_tensor("day", day, "BYTES"),
            request_id="7",
        ),
        serialize_request(
            make_tensor("x", [[1], [9]], "INT8", False),
            make_tensor("wood", wood, "BYTES", False),
            make_tensor("day", day, "BYTES"),
        ),
        serialize_request(make_tensor("all", [["1", "ash", ""]], "BYTES"), outputs=outputs),
        serialize_request(make_tensor("all", [[1, 2, np.nan]] * 200, "FP16")),
    ]
    rng = random.Random(0)
    outcome_counts = {"accepted": 0, "rejected": 0}
    for _ in range(5000):
        request, binary_data = rng.choice(valid_requests)
        json_bytes = orjson.dumps(mutate_json(request, rng) if rng.random() < 0.7 else request)
        body = bytearray(json_bytes + binary_data)
        json_length = str(len(json_bytes))
        if rng.random() < 0.4:
            offset = rng.randrange(len(json_bytes) if rng.random() < 0.7 else 0, len(body) + 1)
            body[offset : offset + rng.randint(0, 4)] = rng.randbytes(rng.randint(0, 4))
        if rng.random() < 0.1:
            json_length = rng.choice([None, "", "0", "-1", "²", "9" * 5000, str(rng.randrange(2 * len(body)))])
        try:
            InferenceProtocolAdapter("fuzzed", json_length).parse_body(predictor, bytes(body)).predict_and_encode(
                predictor
            )
            outcome_counts["accepted"] += 1
        except InputError:
            outcome_counts["rejected"] += 1
    assert min(outcome_counts.values()) > 500, outcome_counts
