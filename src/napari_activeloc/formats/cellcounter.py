"""ImageJ's Cell Counter: the pixel of each mark from 0, and its place in the stack from 1."""

from __future__ import annotations

from pathlib import Path

from napari_activeloc.formats.common.files import finite, xml_children
from napari_activeloc.formats.common.importing import Import, own_name
from napari_activeloc.formats.common.matching import Place


def read(path: Path, found: Import) -> None:
    children = {child.tag: child for child in xml_children(path, "CellCounter_Marker_File", found.encoding)}
    named = (
        children["Image_Properties"].findtext("Image_Filename") if "Image_Properties" in children else None
    )
    image = Place(named.strip()) if named else own_name(path)
    kinds = [
        kind for kind in children["Marker_Data"].iterfind("Marker_Type") if kind.find("Marker") is not None
    ]
    for kind in kinds:
        number, name = int(finite(kind.findtext("Type"), "<Type>")), (kind.findtext("Name") or "").strip()
        if name in ("", f"Type {number}"):
            name = found.numbered_class(f"Type {number}")
        for marker in kind.iterfind("Marker"):
            x, y = (finite(marker.findtext(tag), f"<{tag}>") for tag in ("MarkerX", "MarkerY"))
            position = int(finite(marker.findtext("MarkerZ", "1"), "<MarkerZ>"))
            found.add_point(image._replace(slice=max(position - 1, 0)), x + 0.5, y + 0.5, name)
