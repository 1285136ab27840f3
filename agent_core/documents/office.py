"""Word, PowerPoint, OpenDocument and RTF. Each imports only its own library."""

# ruff: noqa: PLC0415

import copy
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree

from agent_core.documents.document import Document, damaged

_XML = etree.XMLParser(resolve_entities=False, huge_tree=True)
_MARGINS = re.compile(r"word/(header|footer)\d*\.xml")
_FIELD_TAG = re.compile(rb'</?w:fldSimple(?:"[^"]*"|[^">])*+>')
_MOST_REPEATS = 200
_OPEN_TAGS = {
    "h": "h2",
    "p": "p",
    "list": "ul",
    "list-item": "li",
    "line-break": "br",
    "page": "section",
    "table": "table",
    "table-row": "tr",
    "table-cell": "td",
    "covered-table-cell": "td",
    "tracked-changes": "template",
    "note-citation": "sup",
    "annotation": "blockquote",
    "creator": "p",
}


def read_word(data: bytes) -> Document:
    import mammoth

    from agent_core.documents.markup import to_markdown

    archive = zipfile.ZipFile(io.BytesIO(data))
    result = mammoth.convert_to_html(
        _with_plain_fields(archive),
        style_map="comment-reference => sup",
        convert_image=lambda _: [],
    )
    margins = dict.fromkeys(
        "".join(run.text or "" for run in paragraph.iter("{*}t"))
        for name in filter(_MARGINS.fullmatch, archive.namelist())
        for paragraph in etree.fromstring(archive.read(name), _XML).iter("{*}p")
    )
    document = Document([("", to_markdown(result.value))], notes=_pictures(archive, "word/media/"))
    if any("oMath" in warning.message for warning in result.messages):
        document.gaps.append("Its equations were not read.")
    if text := "\n".join(filter(None, margins)):
        document.parts.append(("headers and footers", text))
    return document


def _with_plain_fields(archive: zipfile.ZipFile) -> io.BytesIO:
    """Mammoth drops a simple field with its text, such as a date or a letter's merged name."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as plain:
        for name in set(archive.namelist()):
            is_picture = name.startswith("word/media/")
            plain.writestr(name, b"" if is_picture else _FIELD_TAG.sub(b"", archive.read(name)))
    return packed


def read_slides(data: bytes) -> Document:
    from pptx import Presentation

    document = Document(notes=_pictures(zipfile.ZipFile(io.BytesIO(data)), "ppt/media/"))
    for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
        lines = list(_shown(slide.shapes))
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        lines += [f"Notes: {notes.text}"] if notes and notes.text else []
        text = "\n".join(filter(None, lines)).replace("\v", "\n")
        document.parts.append((f"slide {number}", text))
    return document


def _shown(shapes: Any) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shown(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _charted(shape.chart)


def _charted(chart: Any) -> Iterator[str]:
    try:
        for plot in chart.plots:
            yield " | ".join(["Chart:", *map(str, plot.categories)])
            yield from (" | ".join(map(str, (line.name, *line.values))) for line in plot.series)
    except (ValueError, RuntimeError):
        yield "[A chart of a kind that was not read.]"


def read_open_document(data: bytes) -> Document:
    from agent_core.documents.markup import to_markdown

    archive = zipfile.ZipFile(io.BytesIO(data))
    (body,) = etree.fromstring(archive.read("content.xml"), _XML).iterfind("{*}body")
    for cell in list(body.iter("{*}table-cell", "{*}covered-table-cell")):
        for _ in range(_repeats(cell) - 1):  # Like neighbours are stored once.
            cell.addnext(copy.deepcopy(cell))
    for element in body.iter(etree.Element):
        name = etree.QName(element).localname
        element.tag = _OPEN_TAGS.get(name, "span")
        element.attrib.clear()
        if name in ("s", "tab"):
            element.text = " "
    html = etree.tostring(body, method="html", encoding="unicode")
    return Document([("", to_markdown(html))], notes=_pictures(archive, "Pictures/"))


def _repeats(cell: Any) -> int:
    counts = (n for key, n in cell.items() if key.endswith("}number-columns-repeated"))
    return min(int(next(counts, 1)), _MOST_REPEATS)


def read_rtf(data: bytes) -> Document:
    from striprtf.striprtf import rtf_to_text

    if not data.rstrip(b"\0 \r\n").endswith(b"}"):
        raise damaged()
    text = rtf_to_text(data.decode("cp1252", "replace"), errors="replace")  # type: ignore[no-untyped-call]
    return Document([("", text.strip())])


def _pictures(archive: zipfile.ZipFile, folder: str) -> list[str]:
    found = any(name.startswith(folder) for name in archive.namelist())
    return ["Its pictures were not read."] if found else []
