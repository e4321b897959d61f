"""Request handling that the prediction routes of all protocols share."""

from collections.abc import Callable

from fastapi import Request, Response

from ..protocols.base import EncodedResponse, ProtocolAdapter
from ..services.runtime import dispatch
from ..services.runtime.runtime import Runtime
from .file_responses import make_file_response
from .request_bodies import Upload, receive_upload


async def handle_prediction_request(
    runtime: Runtime, request: Request, ref: str, make_adapter: Callable[[Upload], ProtocolAdapter]
) -> Response:
    """Receive the body, and predict with the model `ref` through the adapter that `make_adapter` returns."""
    await runtime.model_resolver.resolve_ref(ref)  # reject an unknown model before receiving the body
    async with receive_upload(request, runtime.settings.max_predict_size) as upload:
        response = await dispatch.predict_from_file(runtime, ref, make_adapter(upload), upload.path)
    return make_prediction_response(response)


def make_prediction_response(response: EncodedResponse | dispatch.SpooledResponse) -> Response:
    if isinstance(response, dispatch.SpooledResponse):
        return make_file_response(response.file, response.media_type, dict(response.headers))
    return Response(response.body, media_type=response.media_type, headers=dict(response.headers))
