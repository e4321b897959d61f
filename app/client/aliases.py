"""`client.aliases`: named pointers to model versions."""

import builtins
from typing import cast

from .connection import Resource, build_path
from .replies import Alias


class Aliases(Resource):
    """With `expected_version`, an update fails unless the alias points to that version. 0 requires a new alias.

    An update to an incompatible version raises an `ApiError` whose `faults` list the changes, unless `force` is true.
    """

    def set(
        self, name: str, alias: str, version: int, *, expected_version: int | None = None, force: bool = False
    ) -> Alias:
        """Point `name@alias` to `version`."""
        path = _build_alias_path(name, alias)
        body = {"version": version, "expected_version": expected_version, "force": force}
        idempotent = expected_version is None  # a retried conditional update would conflict with the first attempt
        return cast(Alias, self._connection.request_json("PUT", path, json=body, idempotent=idempotent))

    def roll_back(self, name: str, alias: str, *, expected_version: int | None = None, force: bool = False) -> Alias:
        """Undo the last update. `force` is needed only if skipping deleted versions reaches an incompatible one."""
        body = {"expected_version": expected_version, "force": force}
        return cast(Alias, self._connection.post_json(_build_alias_path(name, alias, "rollback"), json=body))

    def get(self, name: str, alias: str) -> Alias:
        return cast(Alias, self._connection.get_json(_build_alias_path(name, alias)))

    def delete(self, name: str, alias: str) -> None:
        self._connection.request_json("DELETE", _build_alias_path(name, alias))

    def list(self, name: str) -> builtins.list[Alias]:
        """List the aliases of the model name `name`."""
        return [*self._connection.get_json(_build_alias_path(name))["items"]]


def _build_alias_path(name: str, *segments: str) -> str:
    return build_path("models", name, "aliases", *segments)
