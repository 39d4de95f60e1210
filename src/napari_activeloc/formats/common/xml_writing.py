"""XML in which any text of the user's stays text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def add_element(
    parent: Element, tag: str, attributes: Mapping[str, object] | None = None, text: object = None
) -> Element:
    """Attributes that are None are left out."""
    values = {name: _legal(value) for name, value in (attributes or {}).items() if value is not None}
    element = SubElement(parent, tag, values)
    if text is not None:
        element.text = _legal(text)
    return element


def add_values(parent: Element, **values: object) -> None:
    """A child with text for each value that is not None."""
    for tag, value in values.items():
        if value is not None:
            add_element(parent, tag, text=value)


def write_xml(path: Path, root: Element, declaration: bool = True) -> None:
    indent(root)
    ElementTree(root).write(path, "utf-8", xml_declaration=declaration)


def _legal(value: object) -> str:
    return _NOT_IN_XML.sub("\ufffd", str(value))
