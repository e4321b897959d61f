"""`ensemblery keys`. These commands use the database directly, so they need no API key and no running server."""

import sys
from contextlib import closing
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ..errors import InputError, NotFoundError
from .groups import StrictGroup
from .output import print_json, print_records
from .parameters import JsonOption

commands = Typer(name="keys", cls=StrictGroup, help="Manage API keys in the server's database.", no_args_is_help=True)


@commands.command("create")
def create_key(
    scope: Annotated[Literal["admin", "train", "predict", "metrics"], Argument(help="Permissions of the key.")],
    name: Annotated[str | None, Option("--name", help="Display name.")] = None,
    model_name: Annotated[str | None, Option("--model", help="Restrict a predict key to this model name.")] = None,
    rate_limit: Annotated[int | None, Option("--rate-limit", help="Maximum requests per minute.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a key and print its secret, which is shown only once. From then on, every request needs a key."""
    from ..services.auth import keys
    from ..validation import validate_input
    from .startup import load_settings, open_database

    fields = {"scope": scope, "name": name, "model": model_name, "rate_limit": rate_limit}
    try:
        request = validate_input(keys.KeyRequest, fields)
    except InputError as error:
        sys.exit(str(error))
    settings = load_settings()
    with closing(open_database(settings)) as database:
        new_key = keys.create_key(database, request=request, has_admin_key=settings.api_key is not None)
    if as_json:
        return print_json(new_key)
    print(f"Created {new_key['id']} in {database.sqlite_path or database.engine.url.set(query={})}.", file=sys.stderr)
    for warning in new_key["warnings"]:
        print(warning["message"], file=sys.stderr)
    return print(new_key["key"])


@commands.command("list")
def list_keys(as_json: JsonOption = False) -> None:
    """List keys, newest first."""
    from ..db.pagination import Pagination
    from ..services.auth import keys
    from .startup import load_settings, open_database

    with closing(open_database(load_settings(), must_exist=True)) as database:
        stored_keys = keys.list_keys(database, pagination=Pagination(sys.maxsize, 0))["items"]
    if as_json:
        return print_json(stored_keys)
    records = [{**key, "state": "revoked" if key["revoked_at"] else "valid"} for key in stored_keys]
    return print_records(records, "id", "hint", "name", "scope", "model", "rate_limit", "state")


@commands.command("revoke")
def revoke_key(key_id: Annotated[str, Argument(help="Key id, as shown by `keys list`.")]) -> None:
    """Revoke a key. Running servers reject it within one second."""
    from ..services.auth import keys
    from .startup import load_settings, open_database

    with closing(open_database(load_settings(), must_exist=True)) as database:
        try:
            print(f"Revoked {keys.revoke_key(database, key_id=key_id)['id']}.")
        except NotFoundError as error:
            sys.exit(str(error))
