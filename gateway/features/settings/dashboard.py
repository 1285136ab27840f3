"""The settings: those that are set, or those that some words find. A secret is never shown."""

import asyncio
import json

from agent_core.core import Core
from config.catalog import Catalog, Setting, as_text
from config.errors import KeryxError
from config.revisions import revision_of
from config.secrets import MASK
from config.settings import Config
from gateway.console.settings import is_fixed, shown_value
from gateway.control import ask_daemon, daemon_status
from gateway.features.conversations.prose import prose
from gateway.features.pages import Ask, Number, Page, one_page, unchanged
from gateway.features.settings import values

_RELOAD_SECONDS = 20
_STATUS_SECONDS = 2


def page(core: Core, ask: Ask) -> Page:
    catalog, config = Catalog(core.plugins.sections), core.config

    async def listed(query: str = "", page: Number = 0) -> object:
        found = values.matching(catalog, query) if query.strip() else catalog.set_in(config)
        shown, paging = one_page(found, page)
        return paging | {"items": [_row(config, setting) for setting in shown]}

    async def change(id: str, seen: str, text: str | None) -> object:
        """With no text, it goes back to its default."""
        unchanged(_state(config, catalog.get(id)), seen)
        if text and MASK in text:
            raise KeryxError("A secret in it is masked.", fix="Write it out, or edit the file.")
        said = await (await values.propose(core, id, text, None)).make()
        try:
            if not await asyncio.wait_for(daemon_status(config.home), _STATUS_SECONDS):
                return "Saved."
            # Just after the daemon's start, `ask` would still reach the page's own gateway.
            async with asyncio.timeout(_RELOAD_SECONDS):
                await ask_daemon(config.home, "reload", key=id)
                await ask_daemon(config.home, "reload_models")
        except TimeoutError:
            return "Saved. The gateway is not answering, and takes it up when it goes on."
        except KeryxError as error:
            raise KeryxError(f"Saved, but not in effect in the running gateway. {error}") from None
        return said

    return Page({"settings": listed}, {"setting.change": change})


def _state(config: Config, setting: Setting) -> tuple[str, str, str | None]:
    value = shown_value(config, setting)
    text = json.dumps(value, indent=1) if isinstance(value, dict) else as_text(value)
    return setting.name, text, setting.source(config)


def _row(config: Config, setting: Setting) -> dict[str, object]:
    name, text, source = state = _state(config, setting)
    return {
        "id": name,
        "seen": revision_of(state),
        "text": text,
        "source": source,
        "description": prose(setting.description),
        "secret": setting.secret and setting.variable,
        "fixed": is_fixed(config, setting),
    }
