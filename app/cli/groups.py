"""Command groups that reject a repeated scalar option, where Typer would silently keep the last value."""

from collections.abc import Iterator, Mapping
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class StrictGroup(TyperGroup):
    """Validates the options of its direct commands. Nested groups validate theirs."""

    def resolve_command(self, context: Any, arguments: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, command_arguments = super().resolve_command(context, arguments)
        if command is not None and not isinstance(command, TyperGroup):
            options = [parameter for parameter in command.params if isinstance(parameter, TyperOption)]
            _reject_repeated_options(options, command_arguments)
        return name, command, command_arguments


class ListingGroup(StrictGroup):
    """Defaults to the `list` command: `ensemblery models --json` means `ensemblery models list --json`."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        has_no_command = not arguments or (arguments[0].startswith("-") and arguments[0] != "--help")
        return super().parse_args(context, ["list", *arguments] if has_no_command else arguments)


def _reject_repeated_options(options: list[TyperOption], arguments: list[str]) -> None:
    """Raise a usage error for a repeated scalar option, or for a boolean flag combined with its negation."""
    options_by_flag = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    previous_flags: dict[TyperOption, str] = {}
    for flag in _iterate_flags(arguments, options_by_flag):
        option = options_by_flag[flag]
        if option in previous_flags and not option.multiple:
            if not option.is_flag:
                raise typer.BadParameter(
                    "The option takes one value, but was repeated.", param_hint=" / ".join(option.opts)
                )
            if previous_flags[option] != flag:
                raise typer.BadParameter(f"The flag conflicts with {previous_flags[option]}.", param_hint=flag)
        previous_flags[option] = flag


def _iterate_flags(arguments: list[str], options_by_flag: Mapping[str, TyperOption]) -> Iterator[str]:
    """Yield the flag of each option, in the forms `--name value`, `--name=value`, `-n value` and `-nvalue`."""
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        if argument == "--":
            return
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        if flag in options_by_flag:
            yield flag
            if flag == argument and not options_by_flag[flag].is_flag:
                next(remaining_arguments, None)  # skip the value, which may look like a flag
