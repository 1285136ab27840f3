"""HTML files, and the main text of a web page."""

import contextlib
import re
from html import unescape

from bs4.dammit import EncodingDetector

from agent_core.documents.document import Document
from agent_core.documents.encodings import decode
from agent_core.documents.grids import Grid
from agent_core.documents.markup import cells_of, parse, rows_of, to_markdown
from config.text import encoding_of

_SHORTEST_ARTICLE = 400
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]{1,500})", re.IGNORECASE)
# What browsers take these names to mean.
_SUPERSETS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}


def read_html(data: bytes) -> Document:
    html = decode_html(data)
    return Document([("", _titled(html, to_markdown(html)))])


def read_page(data: bytes, url: str, charset: str | None, whole: bool) -> str:
    from trafilatura import extract  # noqa: PLC0415  It doubles the time that a file takes.

    html, article = decode_html(data, charset), None
    if not whole:
        article = extract(html, url, output_format="markdown", include_links=True)
    if article and len(article) >= _SHORTEST_ARTICLE:
        return _titled(html, article)
    return _titled(html, to_markdown(html, url))


def html_grids(data: bytes) -> list[Grid]:
    return [
        Grid(
            "data",
            [[cell.get_text(" ", strip=True) for cell in cells_of(row)] for row in rows_of(table)],
        )
        for table in parse(decode_html(data)).find_all("table")
    ]


def decode_html(data: bytes, charset: str | None = None) -> str:
    label = (charset or EncodingDetector.find_declared_encoding(data, is_html=True) or "").lower()
    # Valid UTF-8 is hardly ever anything else, whatever its label says.
    if label and encoding_of(data) == "cp1252":
        with contextlib.suppress(LookupError, ValueError):
            return data.decode(_SUPERSETS.get(label, label))
    return decode(data)[0]


def _titled(html: str, text: str) -> str:
    title = " ".join(unescape(found[1]).split()) if (found := _TITLE.search(html)) else ""
    return f"Title: {title}\n\n{text}" if text and title not in text[:500] else text
