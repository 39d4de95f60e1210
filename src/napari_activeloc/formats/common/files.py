"""Annotation files turned into text, JSON or XML, within the limits, with errors that name the file."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import chardet

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent

MAX_BYTES = 2**30
MAX_BOXES = 5_000_000
MAX_FILES = 1_000_000
MAX_DEPTH = 32
"""Of XML elements, and of folders."""

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]
"""What Excel and Notepad save text in."""


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise ActiveLocError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Split it in parts.")


@contextmanager
def reading(path: Path, title: str) -> Iterator[None]:
    """Turns what a missing, damaged or misshapen file raises into an error that names it."""
    try:
        yield
    except OSError as error:
        raise ActiveLocError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except (json.JSONDecodeError, ParseError) as error:
        raise ActiveLocError(f"{path} is cut short or damaged: {error}.") from error
    except RecursionError as error:
        raise ActiveLocError(f"{path} is nested too deeply to be {title}.") from error
    except KeyError as error:
        raise ActiveLocError(f"{path} cannot be read as {title}: {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
        raise ActiveLocError(f"{path} cannot be read as {title}: {error}.") from error


def read_text(path: Path) -> str:
    check_size(path)
    data = path.read_bytes()
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return data.decode(found["encoding"] or "utf-8", errors="replace")


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).rstrip().splitlines()]


def read_json(path: Path, compact: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """`compact` replaces each object as soon as it is parsed, so that a large file needs little memory."""
    check_size(path)
    return json.loads(path.read_bytes(), object_hook=compact)


def xml_children(path: Path, root_tag: str, progress: Progress = silent) -> Iterator[Element]:
    """The children of the root, each forgotten once the next is asked for."""
    from defusedxml.ElementTree import iterparse

    check_size(path)
    size = path.stat().st_size
    parents: list[Element] = []
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            if event == "start":
                if not parents and element.tag != root_tag:
                    raise ValueError(f"it starts with <{element.tag}>, not <{root_tag}>")
                parents.append(element)
                if len(parents) > MAX_DEPTH:
                    raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
            else:
                parents.pop()
                if len(parents) == 1:
                    progress(file.tell() / size)
                    yield element
                    parents[0].remove(element)


def finite(value: Any, what: str) -> float:
    """A number from a JSON value or from XML text."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{what} is missing" if value is None else f"{what} is {value!r:.60}, not a number")
    return number


def is_yes(value: Any) -> bool:
    """A flag from a JSON value or from XML text."""
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")
