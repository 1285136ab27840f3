"""Reads a mailbox and answers from it."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from dataclasses import dataclass, replace

import structlog

from config.clock import backoff
from config.codec import decode, encode
from config.errors import SetupError
from config.settings import Config
from connectors.contract import Capabilities, Inbox, Part, Undeliverable
from connectors.email import EmailSettings
from connectors.email.account import MailAccount
from connectors.email.folder import MAIL_BYTES, Folder, open_folder
from connectors.email.reading import ADDRESS, Fetched, Mail, to_envelope
from connectors.email.verdict import KNOWN_SERVERS, server_of
from connectors.email.writing import to_mail
from connectors.envelope import Address, Attachment, Envelope
from connectors.files import check_size
from connectors.network import sending

log = structlog.get_logger()
_LONGEST_IDLE_SECONDS = 60
_LOOP_MAILS, _LOOP_SECONDS = 20, 1800
_CAPABILITIES = Capabilities(max_file_bytes=18 * 2**20, files_inline=True, notices=False)


@dataclass(frozen=True)
class _Position:
    validity: int
    uid: int
    at: float
    """When the last mail came, for the day that the server numbers its mail anew."""


class Email:
    silence_limit: float | None = _LONGEST_IDLE_SECONDS * 5

    def __init__(self, config: Config) -> None:
        settings = self._settings = config.read(EmailSettings)
        self.instance = settings.address
        self._account = MailAccount(config, settings, "docs/platforms/email.md")
        self._server = settings.authserv_id or KNOWN_SERVERS.get(settings.imap_host.lower())
        self._recent: deque[tuple[Address, float]] = deque(maxlen=1000)

    def capabilities(self, address: Address) -> Capabilities:
        return _CAPABILITIES

    async def check(self) -> str:
        async with self._folder() as folder, self._account.smtp():
            await self._trusted_server(folder)
        return self.instance

    async def run(self, inbox: Inbox) -> None:
        async with self._folder() as folder:
            position = await self._position(folder, inbox)
            server, waits = await self._trusted_server(folder), backoff(0.25, _LONGEST_IDLE_SECONDS)
            while True:
                inbox.alive()
                for uid in await folder.after(position.uid):
                    position = replace(position, uid=uid)
                    if fetched := await folder.fetch(uid):
                        await self._take(fetched, server, inbox)
                        position = replace(position, at=max(position.at, fetched.at))
                    await inbox.save_cursor("position", encode(position))
                    # A notice can slip by between two IDLEs, most likely just after other mail.
                    waits = backoff(0.25, _LONGEST_IDLE_SECONDS)
                await folder.wait(next(waits))

    async def send(self, address: Address, part: Part) -> str:
        recipients = address.chat.split()
        if not recipients or not all(map(ADDRESS.fullmatch, recipients)):
            raise Undeliverable(f"“{address.chat}” is not a mail address.")
        mail = await asyncio.to_thread(to_mail, address, part)
        data = await asyncio.to_thread(mail.as_bytes)
        with sending():
            refused = await self._account.submit(recipients, data)
        if refused:
            log.warning("some recipients were refused", recipients=refused)
        return str(mail["Message-ID"])

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        check_size(attachment.size, limit)
        validity, uid, number = map(int, attachment.ref.split(":"))
        async with self._folder() as folder:
            fetched = await folder.fetch(uid) if folder.validity == validity else None
        if fetched is None:
            raise Undeliverable("Its mail is no longer in the mailbox.", fix="Send it again.")
        if not fetched.whole:
            raise Undeliverable(f"The mail is larger than {MAIL_BYTES // 2**20} MB.")
        return await asyncio.to_thread(
            lambda: next(itertools.islice(Mail.parse(fetched.raw).files(), number, None))[2]
        )

    async def aclose(self) -> None:
        """No connection outlives the call that opened it."""

    def _folder(self) -> contextlib.AbstractAsyncContextManager[Folder]:
        return open_folder(self._account, self._settings.folder)

    async def _position(self, folder: Folder, inbox: Inbox) -> _Position:
        stored = await inbox.cursor("position")
        before = decode(_Position, stored) if stored else None
        if before and before.validity == folder.validity:
            return before
        position = _Position(folder.validity, await folder.newest(), int(time.time()))
        for uid in await folder.around_and_since(before.at) if before else ():
            fetched = await folder.fetch(uid)
            if before and fetched and fetched.at >= before.at:
                await self._take(fetched, await self._trusted_server(folder), inbox)
        await inbox.save_cursor("position", encode(position))
        return position

    async def _trusted_server(self, folder: Folder) -> str:
        if self._server is not None:
            return self._server
        uid = await folder.newest()
        newest = await folder.fetch(uid) if uid else None
        seen = newest and server_of(Mail.parse(newest.raw).header("authentication-results"))
        raise SetupError(
            "Keryx cannot tell real senders from forged ones until EMAIL_AUTHSERV_ID is set.",
            fix="Mail it from another provider, and set that variable to the first word of the "
            "mail's topmost Authentication-Results header."
            + (f" In the newest mail that is `{seen}`." if seen else ""),
        )

    async def _take(self, fetched: Fetched, server: str, inbox: Inbox) -> None:
        inbox.alive()
        try:
            read = await asyncio.to_thread(to_envelope, fetched, self._settings, server)
        except Exception:  # Anyone can send a mail, and none may hold up the rest.
            log.exception("mail not understood", mail=fetched.ref)
            return
        if isinstance(read, str):
            log.info("message dropped", reason=read, connector="email", mail=fetched.ref)
        elif self._is_looping(read):
            log.warning("message dropped", reason="a mail loop", chat=read.address.chat)
        else:
            await inbox.accept(read)

    def _is_looping(self, envelope: Envelope) -> bool:
        """A robot that does not say that it is one. One mail left unanswered ends the loop."""
        if not envelope.sender.authenticated:
            return False
        since = envelope.at - _LOOP_SECONDS
        count = sum(address == envelope.address and at > since for address, at in self._recent)
        self._recent.append((envelope.address, envelope.at))
        return count >= _LOOP_MAILS
