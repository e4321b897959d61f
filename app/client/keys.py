"""`client.keys`: API keys."""

import builtins
from typing import cast

from .connection import Resource, build_path
from .replies import Key, NewKey, Scope


class Keys(Resource):
    def create(
        self, scope: Scope, *, name: str | None = None, model: str | None = None, rate_limit: int | None = None
    ) -> NewKey:
        """Create a key, whose secret is returned only here. Once a key exists, every request needs one."""
        body = {"scope": scope, "name": name, "model": model, "rate_limit": rate_limit}
        return cast(NewKey, self._connection.post_json(build_path("keys"), json=body))

    def revoke(self, key: str | Key) -> Key:
        """Revoke a key. A string is the key's id, not its secret."""
        return cast(Key, self._connection.post_json(build_path("keys", key, "revoke"), idempotent=True))

    def list(self, limit: int | None = 50) -> builtins.list[Key]:
        return self._connection.fetch_pages(build_path("keys"), limit)
