"""`ensemblery aliases`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from .connection import open_client
from .groups import StrictGroup
from .output import print_message, print_records, print_result
from .parameters import JsonOption, UrlOption

if TYPE_CHECKING:
    from ..client.replies import Alias

commands = Typer(name="aliases", cls=StrictGroup, help="Manage aliases such as churn@production.", no_args_is_help=True)

AliasArgument = Annotated[str, Argument(metavar="NAME@ALIAS", help="Alias, such as churn@production.")]
ExpectOption = Annotated[
    int | None, Option("--expect", help="Fail unless the alias points to this version. 0 requires a new alias.")
]
ForceOption = Annotated[bool, Option("--force", help="Allow an incompatible version.")]


@commands.command("list")
def list_aliases(
    name: Annotated[str, Argument(help="Model name.")], url: UrlOption = None, as_json: JsonOption = False
) -> None:
    """List the aliases of a model name."""
    with open_client(url) as client:
        print_result(client.aliases.list(name), as_json, _print_aliases)


@commands.command("set")
def set_alias(
    reference: AliasArgument,
    version: Annotated[int, Argument(help="Version number.")],
    expected_version: ExpectOption = None,
    force: ForceOption = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create an alias, or point it to another version."""
    with open_client(url) as client:
        alias = client.aliases.set(*_parse_alias(reference), version, expected_version=expected_version, force=force)
        print_result(alias, as_json, _print_alias)


@commands.command("rollback")
def roll_back_alias(
    reference: AliasArgument,
    expected_version: ExpectOption = None,
    force: ForceOption = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Point an alias to its previous version."""
    with open_client(url) as client:
        alias = client.aliases.roll_back(*_parse_alias(reference), expected_version=expected_version, force=force)
        print_result(alias, as_json, _print_alias)


@commands.command("delete")
def delete_alias(reference: AliasArgument, url: UrlOption = None) -> None:
    """Delete an alias. Its model versions are kept."""
    with open_client(url) as client:
        client.aliases.delete(*_parse_alias(reference))
    print_message(f"Deleted the alias {reference}.")


def _parse_alias(reference: str) -> tuple[str, str]:
    """Split `name@alias` into `(name, alias)`."""
    name, _, alias = reference.partition("@")
    if not name or not alias:
        raise BadParameter(f"Expected an alias such as churn@production, got {reference!r}.", param_hint="NAME@ALIAS")
    return name, alias


def _print_alias(alias: Alias) -> None:
    _print_aliases([alias])


def _print_aliases(aliases: list[Alias]) -> None:
    print_records(
        aliases, alias="ref", version="version", model="model_id", previous="previous_version", updated="moved_at"
    )
