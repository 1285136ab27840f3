"""A part as a mail: plain text and HTML, in its thread."""

import hashlib
import json
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formataddr, formatdate
from pathlib import Path

from connectors.contract import Part
from connectors.envelope import Address
from connectors.markup import as_html, as_plain

_SUBJECT_CHARACTERS = 70
# Bodies are seven-bit, for any relay, and a long Message-ID must not be folded into encoded words.
_POLICY = SMTP.clone(cte_type="7bit", max_line_length=78, refold_source="none")


def to_mail(address: Address, part: Part) -> EmailMessage:
    """The same Message-ID on every attempt, so that a receiver can drop a repeat."""
    subject, chain = json.loads(part.reply_to) if part.reply_to else (None, [])
    thread = address.thread or hashlib.sha256(part.key.encode()).hexdigest()[:16]
    mail = EmailMessage(_POLICY)
    mail["From"] = formataddr(("Keryx", address.instance))
    mail["To"] = ", ".join(address.chat.split())
    mail["Subject"] = _subject(subject, part)
    mail["Date"] = formatdate(usegmt=True)
    mail.set_raw("Message-ID", f"<keryx.{thread}.{part.key}@{address.instance.partition('@')[2]}>")
    if chain:
        mail.set_raw("In-Reply-To", chain[-1])
        mail.set_raw("References", "\n ".join(chain))
    mail["Auto-Submitted"] = "auto-replied" if part.reply_to else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_content(as_plain(part.text))
    if part.text.spans:
        body = as_html(part.text)
        mail.add_alternative(f'<div style="white-space: pre-wrap">{body}</div>', subtype="html")
    for file in part.files:
        main, _, sub = file.media_type.partition("/")
        if not sub or main in ("multipart", "message"):
            main, sub = "application", "octet-stream"
        name = " ".join(file.name.split())
        mail.add_attachment(Path(file.path).read_bytes(), main, sub, filename=name)
    return mail


def _subject(answered: str | None, part: Part) -> str:
    if answered is not None:
        return answered if answered.lower().startswith("re:") else f"Re: {answered}".strip()
    lines = part.text.text.splitlines() or [file.name for file in part.files]
    first = " ".join("".join(lines[:1]).split())
    return first if len(first) <= _SUBJECT_CHARACTERS else f"{first[:_SUBJECT_CHARACTERS]}…"
