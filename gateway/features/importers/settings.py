"""Imports keys, settings and MCP servers. What this home has set already stays as it is."""

import json
import re

from agent_core.mcp.importing import read_servers, save_servers
from agent_core.mcp.settings import McpSettings
from agent_core.models.providers import PRESETS
from config.catalog import Catalog, as_text
from config.editing import save_variables
from config.errors import KeryxError
from config.plugins import Plugins
from config.secrets import SECRET_NAME
from config.settings import Config
from gateway.features.importers.imported_home import ImportedHome
from gateway.features.importers.reading import UNUSED, skipping_malformed
from gateway.features.importers.store import Tally
from memory.skills.folders import main_text

SET_HERE = "Keryx has another value for it already"
_THEIR_OWN = re.compile(r"(HERMES|OPENCLAW|CLAWDBOT|GATEWAY|TERMINAL)_")


def import_settings(config: Config, old: ImportedHome, tally: Tally) -> None:
    catalog = Catalog(Plugins(config).sections)
    saved = Config(config.home, {})
    _variables(saved, catalog, old, tally)
    for key, value in old.settings.items():
        if value in (None, "", []):
            continue
        saved, setting = saved.reloaded(), catalog.get(key)
        try:
            value = setting.parse(saved, as_text(value))
        except KeryxError as error:
            old.skip(key, error.cause)
            continue
        if not setting.source(saved) or setting.value(saved) is None:
            setting.save(saved, value)
            tally.count("settings", new=True)
        elif as_text(setting.value(saved)) != as_text(value) and not setting.inner:
            old.skip(key, SET_HERE)
        else:
            tally.count("settings", new=False)
    for name, entry in old.mcp.items():
        try:
            _server(saved.reloaded(), old, {name: entry}, tally)
        except KeryxError as error:
            old.skip(f"the MCP server {name}", error.cause)


def _variables(saved: Config, catalog: Catalog, old: ImportedHome, tally: Tally) -> None:
    wanted = json.dumps([old.mcp, old.settings], default=str)
    for folder in old.skills:
        with skipping_malformed(old, f"the skill in {folder}"):
            wanted += f" {main_text(folder)}"
    wanted += " ".join(f"{preset.variable}_BASE_URL" for preset in PRESETS.values())
    wanted += " EMAIL_HOME_ADDRESS MODAL_TOKEN_ID"
    words, chosen = set(re.findall(r"\w+", wanted)), {}
    for name, value in old.variables.items():
        setting = catalog.find(name)
        try:
            if setting:
                setting.parse(saved, value)
        except KeryxError as error:
            old.skip(name, error.cause)
            continue
        secret = SECRET_NAME.search(name) and not _THEIR_OWN.match(name)
        if not (setting or secret or name in words) or not name.isidentifier():
            old.skip(name, UNUSED)
        elif saved.variable(name) == value:
            tally.count("keys and variables", new=False)
        elif saved.variable(name) or (setting and setting.source(saved)):
            old.skip(name, SET_HERE)
        else:
            chosen[name] = value
    if chosen:
        save_variables(saved.home, chosen)
        tally.count("keys and variables", new=True, number=len(chosen))


def _server(saved: Config, old: ImportedHome, entry: dict[str, object], tally: Tally) -> None:
    imported = read_servers({"mcpServers": entry})
    new = not imported.servers.keys() & saved.read(McpSettings).servers.keys()
    if new:
        save_servers(saved, imported.servers)
        old.remarks += imported.notes
    tally.count("MCP servers", new=new)
