"""The Bot API's failures in the contract's terms."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus

import httpx2

from config.errors import KeryxError, SetupError
from connectors.contract import RetryLater, Uncertain, Undeliverable
from connectors.telegram.api import Refused

TOKEN_FIX = "Copy the token from @BotFather into TELEGRAM_BOT_TOKEN."
FILE_BYTES = 50 * 1024 * 1024
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_NOT_TAKEN = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_BAD_TOKEN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND)


@contextlib.contextmanager
def connecting() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status in _BAD_TOKEN:
            raise SetupError("Telegram refused the bot's token.", fix=TOKEN_FIX) from None
        if error.status == HTTPStatus.CONFLICT:
            raise RetryLater(
                "Another program is receiving this bot's messages. "
                "Stop it, or give Keryx its own bot.",
                after=5,
            ) from error
        raise RetryLater(f"Cannot reach Telegram: {error}", error.retry_after) from error
    except httpx2.RequestError as error:
        raise RetryLater(f"Cannot reach Telegram: {_said(error)}") from error


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise _meaning(error) from error
    except _NEVER_LEFT as error:
        raise RetryLater(f"Telegram is unavailable: {_said(error)}") from error
    except httpx2.RequestError as error:
        raise Uncertain(f"Telegram did not answer: {_said(error)}") from error


@contextlib.contextmanager
def unless_bad_request() -> Iterator[None]:
    """For an attempt that another form of the call follows."""
    try:
        yield
    except Refused as error:
        if not error.is_bad_request:
            raise


def _meaning(error: Refused) -> KeryxError:
    if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return Undeliverable(
            f"It is too large for Telegram, which takes at most {FILE_BYTES // 2**20} MB.",
            fix="Send a smaller file. A proxy on the way may allow less.",
        )
    if error.status == HTTPStatus.FORBIDDEN:
        return Undeliverable(f"Telegram refused: {error}.", fix="Unblock the bot.")
    if error.is_bad_request or error.moved_to:
        return Undeliverable(f"Telegram refused: {error}.")
    if error.status == HTTPStatus.UNAUTHORIZED:  # Here 404 is for a missing file or method.
        return RetryLater(f"Telegram refused the bot's token. {TOKEN_FIX}")
    if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR and error.status not in _NOT_TAKEN:
        return Uncertain(f"Telegram did not answer: {error}")
    return RetryLater(f"Telegram is unavailable: {error}", error.retry_after)


def _said(error: httpx2.RequestError) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
