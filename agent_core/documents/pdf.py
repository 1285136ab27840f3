"""The text of a PDF, page by page."""

import re

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from agent_core.documents.document import Document, Unreadable, damaged, encrypted

PAGES = 1000
_STAMP_CHARACTERS = 40  # A scanner may print its name, or a page's number, beside the picture.
_NO_LETTER = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def read_pdf(data: bytes) -> Document:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise encrypted() if locked else damaged() from error
    document, pictures = Document(), []
    with pdf:
        pdf.init_forms()
        count = len(pdf)
        for number in range(1, min(count, PAGES) + 1):
            text = _text_of(pdf, number - 1)
            if text is None:
                pictures.append(number)
            else:
                document.parts.append((f"page {number}", text))
    if pictures and not any(text for _, text in document.parts):
        raise Unreadable(
            "It is a scan, or its text is stored as pictures.",
            fix="Run it through OCR, as with ocrmypdf, or send its pages as photos.",
        )
    if pictures:
        listed = ", ".join(map(str, pictures[:30]))
        if len(pictures) > 30:
            listed += " and more"
        document.gaps.append(f"These pages are scans or pictures, and were not read: {listed}.")
    if count > PAGES:
        document.gaps.append(f"Only the first {PAGES:,} of its {count:,} pages were read.")
    if b"%%EOF" not in data.rstrip(b"\0")[-2048:]:
        document.gaps.append("The file is cut off, so parts of it may be missing.")
    return document


def _text_of(pdf: pdfium.PdfDocument, index: int) -> str | None:
    """None for a page that shows something, but has no text to read."""
    page = pdf[index]
    if pdf.formenv:  # What was typed into a form is not part of the page until then.
        page.flatten()
        page.close()
        page = pdf[index]
    text = page.get_textpage().get_text_range().replace("\r\n", "\n")
    text = re.sub("[\x02\ufffe]", "-", text).strip()  # PDFium's marks for a hyphen at a line's end.
    garbled = len(_NO_LETTER.findall(text)) * 3 > len(text)
    scanned = len(text) < _STAMP_CHARACTERS and _is_picture(page, has_text=bool(text))
    page.close()
    return None if garbled or scanned else text


def _is_picture(page: pdfium.PdfPage, *, has_text: bool) -> bool:
    if not has_text:
        return any(page.get_objects())
    width, height = page.get_size()
    bounds = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return any(
        (right - left) * (top - low) > width * height * 0.8 for left, low, right, top in bounds
    )
