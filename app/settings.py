"""Server configuration. Each field is read from the environment variable `ENSEMBLERY_<NAME>`."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .resource_limits import get_memory_limit

MIB = 2**20
_ORIGIN_PATTERN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*\"]+")
_DEFAULT_PORT_PATTERN = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ENSEMBLERY_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: str = Field("sqlite:///ensemblery.db", repr=False)
    api_key: SecretStr | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    dask_scheduler: str | None = None
    threads: PositiveInt | None = None
    # The API process and each pool process have a cache.
    model_cache_size: ByteSize = Field(default_factory=lambda: ByteSize(min(1024 * MIB, get_memory_limit() // 8)))
    max_upload_size: ByteSize = ByteSize(4096 * MIB)
    max_predict_size: ByteSize = ByteSize(512 * MIB)
    max_predict_outputs: PositiveInt = 15_000_000  # rows times output values per row
    max_queued_requests: PositiveInt = 32
    idle_timeout: float = Field(60, gt=0, allow_inf_nan=False)  # seconds
    max_queued_jobs: PositiveInt = 10_000
    job_time_limit: PositiveFloat = 24 * 3600  # seconds
    job_memory_limit: ByteSize | None = None
    job_lease: float = Field(10, ge=1)  # seconds
    job_retention: PositiveFloat | None = None  # seconds; by default finished jobs and batches are kept
    log_level: Literal["debug", "info", "warning"] = "info"
    log_format: Literal["text", "json"] = "text"
    access_log: bool = False
    metrics_folder: Path | None = None

    @field_validator("api_key")
    @classmethod
    def _strip_api_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not (key := SecretStr(key.get_secret_value().strip())):
            raise ValueError("it must not be empty or whitespace")
        return key

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _normalize_origins(cls, value: Any) -> tuple[str, ...]:
        """Parse a comma- or space-separated list into origins as browsers send them in the `Origin` header."""
        entries = value.replace(",", " ").split() if isinstance(value, str) else value
        origins = tuple(_DEFAULT_PORT_PATTERN.sub(r"\1\2", entry.lower().rstrip("/")) for entry in entries)
        if invalid := [origin for origin in origins if not _ORIGIN_PATTERN.fullmatch(origin)]:
            raise ValueError(f"{invalid[0]!r} is not an origin. Example: https://shop.example,http://localhost:5173")
        return origins

    @field_validator("dask_scheduler")
    @classmethod
    def _check_dask_installed(cls, address: str | None) -> str | None:
        if address is not None and find_spec("distributed") is None:
            raise ValueError("this setting requires the `dask` extra: pip install '.[dask]'")
        return address

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _convert_to_lowercase(cls, value: str) -> str:
        return value.lower()
