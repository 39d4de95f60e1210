"""What the commands share: path arguments, a progress bar, and reports of unreadable images."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
from tqdm import tqdm

from napari_activeloc.core.progress import Progress

EXISTING = click.Path(exists=True, path_type=Path)
NEW = click.Path(path_type=Path)
SOME_IMAGES_FAILED = 3
"""The exit status of a run that completed without some of its images."""


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """On standard error, and only in a terminal."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=description, total=1.0, bar_format=layout, disable=None, leave=False) as bar:

        def advance(fraction: float) -> None:
            bar.update(max(0.0, min(fraction, 1.0) - bar.n))

        yield advance


def echo_list(what: str, lines: Sequence[str]) -> None:
    """On standard error, if there are any."""
    if lines:
        click.echo("\n  ".join([f"{len(lines)} {what}:", *lines]), err=True)


def exit_if_unreadable(causes: Iterable[str]) -> None:
    if causes := list(causes):
        echo_list("image(s) could not be read", causes)
        raise SystemExit(SOME_IMAGES_FAILED)
