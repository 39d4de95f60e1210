"""The `activeloc` command."""

from __future__ import annotations

import io
import logging
import sys
from importlib import import_module
from typing import Any

import click

from napari_activeloc.cli.terminal import VERBOSE, logging_to_terminal
from napari_activeloc.core.errors import ActiveLocError

logger = logging.getLogger(__name__)

COMMANDS = {
    "annotate": "annotate:command",
    "import": "exchange:import_command",
    "export": "exchange:export_command",
    "export-model": "exchange:export_model_command",
    "scan": "scan:command",
    "count": "results:count_command",
    "report": "results:report_command",
    "join": "results:join_command",
    "detect": "detect:command",
    "evaluate": "measure:evaluate_command",
    "simulate": "measure:simulate_command",
    "collect": "collect:command",
}
"""Where each command is, as module:function within this package."""


class LazyCommands(click.Group):
    """Imports a command only when it is called, so that one never waits for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command = getattr(import_module(f"{__name__}.{module}"), name)
        command.name = cmd_name
        if VERBOSE not in command.params:  # so that it may come after the command's name too
            command.params.append(VERBOSE)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Windows gives a redirected one a code page without μ
            sys.stdout.reconfigure(errors="backslashreplace")
        with logging_to_terminal():
            try:
                return super().invoke(ctx)
            except ActiveLocError as error:
                logger.debug("The command stopped here:", exc_info=True)
                raise click.ClickException(str(error)) from error


@click.group(cls=LazyCommands, params=[VERBOSE], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="napari-activeloc")
def main() -> None:
    """Box every object in an image collection while a detector learns from your corrections."""
