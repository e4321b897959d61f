"""Request and response schemas of the Open Inference Protocol and MLflow. They only document the routes."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from ..errors import WarningDetail
from ..inference.predictions import Options
from ..protocols.tensors import DATATYPES
from .common import Cell, Label

if TYPE_CHECKING:
    Datatype = str
else:
    Datatype = Literal[DATATYPES]
Parameters = dict[str, Label]


class ProtocolError(BaseModel):
    error: str


class ServerHealth(BaseModel):
    live: bool = True


class ServerReadiness(ServerHealth):
    ready: bool = True


class ModelReadiness(BaseModel):
    name: str
    ready: bool = True


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int] = Field(description="In metadata, -1 means any number of rows.")


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str] = Field(description="`model_id`, and the JSON-encoded `classes` of `predict_proba`.")


class Tensor(TensorMetadata):
    data: list[Cell] | list[list[Cell]] | None = Field(None, description="Row-major. Absent if binary.")
    parameters: Parameters | None = Field(None, description="`binary_data_size`, and MLServer's `content_type`.")


class RequestedOutput(BaseModel):
    name: Literal["predict", "predict_proba"]
    parameters: Parameters | None = Field(None, description="`binary_data`, and MLServer's `content_type`.")


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: Parameters | None = Field(None, description="`binary_data_output`, `monitor` and `content_type`.")
    inputs: list[Tensor] = Field(description="One tensor per column, or one matrix with the columns in training order.")
    outputs: list[RequestedOutput] | None = Field(
        None, description="Default: all, or `predict` if the request has a `content_type`."
    )


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str] = Field(description="`model_id`, and any `warnings` and `content_type`.")
    outputs: list[Tensor]


class SplitFrame(BaseModel):
    columns: list[str] | None = None
    data: list[list[Cell]]
    index: list[Any] | None = None


Instances = list[dict[str, Cell]] | list[list[Cell]] | dict[str, list[Cell]]


class InvocationRequest(BaseModel):
    """An MLflow scoring request. Set exactly one of the first four fields. Unknown keys are ignored."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[dict[str, Cell]] | None = None
    instances: Instances | None = None
    inputs: Instances | None = None
    params: Options | None = None


class InvocationResponse(BaseModel):
    """An MLflow scoring response. `params` add the same optional outputs as in `predict`."""

    model_id: str
    predictions: list[Label]
    warnings: list[WarningDetail]
