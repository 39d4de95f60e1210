"""What the commands share: path arguments, a progress bar, the log, and reports of unreadable images."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
from tqdm import tqdm

from napari_activeloc.core.progress import Progress

EXISTING = click.Path(exists=True, path_type=Path)
NEW = click.Path(path_type=Path)
SOME_IMAGES_FAILED = 3
"""The exit status of a run that completed without some of its images."""

_package_logger = logging.getLogger("napari_activeloc")


class _AboveProgressBar(logging.Handler):
    """Writes log records to standard error without tearing a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    """Show this package's warnings, and after `--verbose` all of its log. Other libraries are left alone."""
    handler = _AboveProgressBar()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    _package_logger.addHandler(handler)
    try:
        yield
    finally:
        _package_logger.removeHandler(handler)


def _set_verbose(context: click.Context, option: click.Parameter, verbose: bool) -> None:
    if verbose:
        context.find_root().call_on_close(partial(_package_logger.setLevel, _package_logger.level))
        _package_logger.setLevel(logging.DEBUG)


VERBOSE = click.Option(
    ["-v", "--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_set_verbose,
    help="Say what is happening, on standard error.",
)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """On standard error, and only in a terminal."""
    bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=description, total=1.0, bar_format=bar_format, disable=None, leave=False) as bar:

        def advance(fraction: float) -> None:
            bar.update(max(0.0, min(fraction, 1.0) - bar.n))

        yield advance


def echo_list(what: str, lines: Sequence[str]) -> None:
    """On standard error, if there are any."""
    if lines:
        click.echo("\n  ".join([f"{len(lines)} {what}:", *lines]), err=True)


def exit_if_unreadable(causes: Iterable[str]) -> None:
    causes = list(causes)
    if causes:
        echo_list("image(s) could not be read", causes)
        raise SystemExit(SOME_IMAGES_FAILED)
