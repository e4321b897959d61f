"""Logging. Each line carries its request or job id, and contains no API keys and no row values."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from ...settings import Settings
from ..auth import keys

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(settings))
    logging.basicConfig(handlers=[handler])
    for name in (__name__.partition(".")[0], "uvicorn.error"):
        logging.getLogger(name).setLevel(settings.log_level.upper())


class _RedactingFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            message += "\n" + "".join(self._format_traceback(error)).rstrip()
        message = keys.KEY_PATTERN.sub("[key]", message)  # such as a key that was put in a URL by mistake
        if self._settings.api_key is not None:
            message = message.replace(self._settings.api_key.get_secret_value(), "[key]")
        ids = {variable.name: value for variable in (request_id, job_id) if (value := variable.get())}
        if self._settings.log_format == "json":
            return json.dumps({"time": timestamp, "level": record.levelname, **ids, "message": message})
        return " ".join([timestamp, record.levelname, *(f"{name}={value}" for name, value in ids.items()), message])

    def _format_traceback(self, error: BaseException) -> list[str]:
        """Format `error` and its causes. Messages may quote user data, so they are included only at debug level."""
        frames = [*traceback.format_tb(error.__traceback__), *getattr(error, "frames_in_child", ())]
        message = error if self._settings.log_level == "debug" else "ENSEMBLERY_LOG_LEVEL=debug shows the message"
        causes = error.exceptions if isinstance(error, BaseExceptionGroup) else filter(None, [error.__cause__])
        cause_lines = [line for cause in causes for line in self._format_traceback(cause)]
        return [*cause_lines, "Traceback:\n", *frames, f"{type(error).__name__}: {message}\n"]
