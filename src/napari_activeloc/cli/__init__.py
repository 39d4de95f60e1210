"""The `activeloc` command."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from napari_activeloc.core.errors import ActiveLocError

# Loaded when called, so that one command never waits for another's libraries.
COMMANDS = {
    "annotate": "annotate:command",
    "import": "exchange:import_command",
    "export": "exchange:export_command",
    "export-model": "exchange:export_model_command",
    "scan": "scan:command",
    "count": "results:count_command",
    "report": "results:report_command",
    "detect": "detect:command",
    "evaluate": "measure:evaluate_command",
    "simulate": "measure:simulate_command",
    "collect": "collect:command",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command = getattr(import_module(f"{__name__}.{module}"), name)
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ActiveLocError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="napari-activeloc")
def main() -> None:
    """Box every object in an image collection while a detector learns from your corrections."""
