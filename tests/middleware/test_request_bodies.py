"""Compressed request bodies."""

import gzip
import json
import zlib

import pytest
from support.servers import assert_problem_response, get_json_body

CSV_CONTENT = b"x,y\n" + b"1,a\n2,b\n" * 300_000


def post_encoded(api, path, content, encoding):
    return api.http.post(path, content=content, headers={"Content-Encoding": encoding})


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("GZIP", lambda content: gzip.compress(content[:9]) + gzip.compress(content[9:])),
    ],
)
def test_compressed_body_is_equivalent_to_uncompressed(sqlite_api, encoding, compress):
    dataset = get_json_body(post_encoded(sqlite_api, "/v1/datasets", compress(CSV_CONTENT), encoding))
    assert (dataset["rows"], dataset["size"]) == (600_000, len(CSV_CONTENT))
    job = json.dumps({"dataset_id": "iris", "target": "species", "spec": {"kind": "tree"}}).encode()
    model = sqlite_api.wait_for_model(get_json_body(post_encoded(sqlite_api, "/v1/jobs", compress(job), encoding)))
    rows = json.dumps({"rows": [model["example"]]}).encode()
    response = post_encoded(sqlite_api, f"/v1/models/{model['id']}/predict", compress(rows), encoding)
    assert get_json_body(response) == sqlite_api.predict(model["id"], [model["example"]])


@pytest.mark.parametrize(
    ("content", "encoding", "status", "expected_message"),
    [
        (gzip.compress(b" " * 2**22), "gzip", 413, "decompressed"),
        (gzip.compress(b"{}")[:-3], "gzip", 422, "truncated"),
        (b"{}", "gzip", 422, "does not match its Content-Encoding"),
        (b"{}", "br", 415, "gzip or deflate"),
        (b"[" * 100_000, "identity", 422, "JSON"),
    ],
    ids=["too large", "truncated", "uncompressed", "unknown", "too deep"],
)
def test_invalid_body_is_rejected(sqlite_api, content, encoding, status, expected_message):
    assert (
        expected_message
        in assert_problem_response(post_encoded(sqlite_api, "/v1/jobs", content, encoding), status)["detail"]
    )
