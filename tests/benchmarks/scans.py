"""The time and memory that reading a scanned PDF takes. Needs the `ocr` extra.

    python -m tests.benchmarks.scans FILE.pdf FIRST_PAGE

Ten of its pages are drawn at 200 dpi and made into a PDF of pictures, as a scanner makes one.
"""

import asyncio
import io
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pypdfium2

from agent_core.children.pool import Children
from agent_core.documents.reading import parse_document
from config.home import Home
from config.settings import Config
from memory.search.terms import words_of

PAGES, DPI = 10, 200


def scan_of(pages):
    first, *rest = (page.render(DPI / 72, grayscale=True).to_pil() for page in pages)
    first.save(scan := io.BytesIO(), "PDF", resolution=DPI, save_all=True, append_images=rest)
    return scan.getvalue()


async def main(path, first_page):
    book = pypdfium2.PdfDocument(path)
    pages = [book[int(first_page) - 1 + n] for n in range(PAGES)]
    printed = Counter(words_of(" ".join(page.get_textpage().get_text_range() for page in pages)))
    scan = scan_of(pages)
    with tempfile.TemporaryDirectory() as folder:
        children, began = Children(Config(Home(Path(folder)), os.environ)), time.monotonic()
        document = await parse_document(children, "scan.pdf", scan)
        seconds = time.monotonic() - began
    read = Counter(words_of(" ".join(text for _, text in document.parts)))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    found = (printed & read).total() / printed.total()
    print(f"{seconds:.0f} s, {peak:.0f} MB at most, {found:.1%} of {printed.total():,} words read")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
