"""Annotation files turned into text, JSON or XML, within the limits, with errors that name the file."""

from __future__ import annotations

import codecs
import io
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import webencodings

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent

# The limits keep an import within a laptop's memory. They are guesses, far above any set seen.
MAX_BYTES = 2**30
MAX_BOXES = 5_000_000
MAX_FILES = 1_000_000
MAX_DEPTH = 32
"""Of XML elements, and of folders."""

ImportOption = Literal["encoding", "unit", "point_size"]


class OptionNeededError(ActiveLocError):
    """A file does not say something that reading it needs. Ask the user for `option`, and read it again."""

    def __init__(self, message: str, option: ImportOption = "encoding") -> None:
        super().__init__(message)
        self.option = option


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise ActiveLocError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Split it in parts.")


def check_box_count(source: object, count: int) -> None:
    if count > MAX_BOXES:
        raise ActiveLocError(f"{source} has more boxes than the limit of {MAX_BOXES:,}. Split it in parts.")


@contextmanager
def reading(path: object, title: str) -> Iterator[None]:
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


def read_text(path: Path, encoding: str | None = None) -> str:
    """A byte-order mark decides the encoding. Without one, it is `encoding` or else UTF-8, strictly."""
    check_size(path)
    name = encoding or "UTF-8"
    advice = 'Save it as UTF-8 (in Excel, as "CSV UTF-8"), or name its encoding, such as windows-1252.'
    try:
        text, _ = webencodings.decode(path.read_bytes(), _codec(name), errors="strict")
    except UnicodeError as error:
        raise OptionNeededError(f"{path} is not {name} text. {advice}", "encoding") from error
    if "\0" in text:
        raise OptionNeededError(f"{path} is not {name} text. {advice}", "encoding")
    return text


def _codec(name: str) -> webencodings.Encoding:
    try:
        " ".encode(name)  # Unlike the look-up below, this refuses codecs that are not for text.
    except (LookupError, ValueError) as error:
        raise OptionNeededError(
            f"{name!r} is not an encoding. Examples are UTF-8, windows-1252 and shift_jis.", "encoding"
        ) from error
    return webencodings.Encoding(name, codecs.lookup(name))


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    return [line.strip() for line in read_text(path, encoding).rstrip().splitlines()]


def read_json(
    path: Path,
    encoding: str | None = None,
    compact: Callable[[dict[str, Any]], Any] | None = None,
    box_key: str | None = None,
) -> Any:
    """`compact` replaces each object as soon as it is parsed, so that a large file needs little memory.

    `box_key` is a key that each box has once. Counting it refuses a file past the limit before it is parsed.
    """
    text = read_text(path, encoding)
    if box_key:
        check_box_count(path, text.count(f'"{box_key}"'))
    return json.loads(text, object_hook=compact)


def xml_children(
    path: Path,
    root_tag: str,
    encoding: str | None = None,
    progress: Progress = silent,
    box_tags: tuple[str, ...] = (),
) -> Iterator[Element]:
    """The children of the root, each forgotten once the next is asked for.

    `box_tags` are the elements that make boxes. They are counted first, as in `read_json`.
    """
    from defusedxml.ElementTree import DefusedXMLParser, iterparse

    data = read_text(path, encoding).lstrip().encode()
    check_box_count(path, sum(data.count(f"<{tag}{end}".encode()) for tag in box_tags for end in " >"))
    stream = io.BytesIO(data)
    parser = DefusedXMLParser(target=TreeBuilder(), encoding="utf-8")
    parents: list[Element] = []
    for event, element in iterparse(stream, ("start", "end"), parser):
        if event == "start":
            if not parents and element.tag != root_tag:
                raise ValueError(f"it starts with <{element.tag}>, not <{root_tag}>")
            parents.append(element)
            if len(parents) > MAX_DEPTH:
                raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        else:
            parents.pop()
            if len(parents) == 1:
                progress(stream.tell() / len(data))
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


def optional_number(value: Any, what: str) -> float | None:
    return None if value is None or value == "" else finite(value, what)


def whole(value: Any, what: str) -> int:
    """A whole number from a JSON value or from XML text. Ids may have more digits than a float holds."""
    if str(value).strip().removeprefix("-").isdecimal():
        return int(value)
    number = finite(value, what)
    if not number.is_integer():
        raise ValueError(f"{what} is {value!r:.60}, not a whole number")
    return int(number)


def is_yes(value: Any) -> bool:
    """A flag from a JSON value or from XML text."""
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")
