"""Reads OpenClaw's keys, models, channels and allowlists."""

import json
import re
import sqlite3
from pathlib import Path
from typing import Any

from config.files import read_text
from gateway.features.importers import reading
from gateway.features.importers.imported_home import ImportedHome, Who
from gateway.features.importers.reading import Tree, filled, parsed, rows, skipping_malformed

_WIRES = {"anthropic-messages": "messages", "openai-responses": "responses"}
_CHANNELS = {
    "telegram": {"botToken": "BOT_TOKEN", "apiRoot": "API_BASE"},
    "discord": {"token": "BOT_TOKEN"},
    "slack": {"botToken": "BOT_TOKEN", "appToken": "APP_TOKEN"},
    "signal": {"account": "ACCOUNT", "httpUrl": "HTTP_URL"},
    "matrix": {"accessToken": "ACCESS_TOKEN", "homeserver": "HOMESERVER", "userId": "USER_ID"},
    "mattermost": {"botToken": "TOKEN", "baseUrl": "URL"},
}


def read(
    home: ImportedHome, config: Tree, state: sqlite3.Connection, agent: str, model: Any
) -> None:
    with skipping_malformed(home, "env"):
        named = (config.take("env", "vars") or {}) | (config.take("env") or {})
        home.variables |= {name: text for name, text in named.items() if isinstance(text, str)}
    with skipping_malformed(home, "models.providers"):
        for name, provider in (config.take("models", "providers") or {}).items():
            with skipping_malformed(home, f"the provider {name}"):
                _provider(home, name, provider)
    with skipping_malformed(home, "the stored keys"):
        _stored_keys(home, state, home.root / "agents" / agent / "agent")
    with skipping_malformed(home, "the model"):
        usual = config.take("agents", "defaults", "model")
        chosen = model or usual or {}
        chosen = {"primary": chosen} if isinstance(chosen, str) else chosen
        home.settings["model"] = chosen.get("primary") and model_here(home, chosen["primary"])
        fallbacks = [model_here(home, name) for name in chosen.get("fallbacks", ())]
        home.settings["models.fallbacks"] = list(filter(None, fallbacks))
    home.settings["timezone"] = config.take("agents", "defaults", "userTimezone")
    with skipping_malformed(home, "session.reset.idleMinutes"):
        if minutes := config.take("session", "reset", "idleMinutes"):
            home.settings["rollover_hours"] = minutes / 60
    with skipping_malformed(home, "mcp.servers"):
        home.mcp = dict(config.take("mcp", "servers") or {})
    with skipping_malformed(home, "channels"):
        for platform in list(config.peek("channels") or ()):
            with skipping_malformed(home, f"the channel {platform}"):
                _channel(home, config, platform)
    with skipping_malformed(home, "the paired users"):
        _people(home, config, state)
    for key in ("meta", "wizard", "auth"):  # Bookkeeping.
        config.take(key)


def model_here(home: ImportedHome, name: str) -> str | None:
    provider, _, model = name.partition("/")
    server = "-".join(re.findall(r"[a-z0-9]+", provider.lower()))
    here = (
        server if f"models.servers.{server}" in home.settings else reading.provider_here(provider)
    )
    if not (here and model):
        home.skip(f"the model {name}", "Keryx lacks that provider or alias")
    return f"{here}:{model}" if here and model else None


def _secret(home: ImportedHome, what: str, value: Any) -> str:
    if not isinstance(value, dict):
        return filled(home, value)
    if value["source"] == "env":
        return filled(home, f"${{{value['id']}}}")
    if value["source"] == "file" and (text := read_text(Path(value["id"]).expanduser())):
        return text.strip()
    home.skip(what, "it comes from a program or a store of secrets; add it to .env")
    return ""


def _provider(home: ImportedHome, name: str, provider: dict[str, Any]) -> None:
    key = _secret(home, f"the key of {name}", provider.get("apiKey"))
    if url := filled(home, provider.get("baseUrl")).rstrip("/"):
        if provider.get("api") == "ollama":
            url = f"{url.removesuffix('/v1')}/v1"
        reading.add_server(home, name, url, key, wire=_WIRES.get(provider.get("api", "")))
    elif key:
        reading.keep_key(home, name, key)


def _stored_keys(home: ImportedHome, state: sqlite3.Connection, folder: Path) -> None:
    shared = rows(state, "config_machine_state", "WHERE state_key = 'authProfiles.store'")
    stores = [parsed(folder / "auth-profiles.json"), *(json.loads(r["value_json"]) for r in shared)]
    with reading.database(folder / "openclaw-agent.sqlite") as own:
        stores += [json.loads(row["store_json"]) for row in rows(own, "auth_profile_store")]
    for name, entry in (item for store in stores for item in store.get("profiles", {}).items()):
        if entry.get("type") != "api_key":
            home.skip(name, reading.SIGN_IN)
        elif key := _secret(home, name, entry.get("key") or entry.get("keyRef")):
            server = home.settings.get(f"models.servers.{entry['provider']}")
            if server and "key_variable" not in server:
                reading.add_server(
                    home, entry["provider"], server["base_url"], key, wire=server.get("wire")
                )
            else:
                reading.keep_key(home, entry["provider"], key)


def _channel(home: ImportedHome, config: Tree, platform: str) -> None:
    def take(*key: str) -> Any:
        own = config.take("channels", platform, "accounts", "default", *key)
        shared = config.take("channels", platform, *key)
        return shared if own is None else own

    ids = [*(take("allowFrom") or ()), *(take("dm", "allowFrom") or ())]
    home.allow(platform, [re.sub(rf"^({platform}|tg|user):", "", str(user)) for user in ids])
    rooms = [*(take("groups") or ()), *(take("channels") or ())]
    rooms += [
        room for guild in (take("guilds") or {}).values() for room in guild.get("channels", ())
    ]
    home.groups |= {Who(platform, str(room)) for room in rooms if room != "*"}
    off = take("enabled") is False
    for key, variable in _CHANNELS.get(platform, {}).items():
        name = f"{platform.upper()}_{variable}"
        value = _secret(home, name, take(key)) or home.variables.get(name)
        home.variables.pop(name, None)
        if value and off:
            home.skip(name, "its platform was switched off")
        elif value and "${" in value:
            home.skip(name, "it came from OpenClaw's environment; add it to .env")
        elif value and not home.profile:  # One bot cannot serve two profiles.
            home.variables[name] = value


def _people(home: ImportedHome, config: Tree, state: sqlite3.Connection) -> None:
    for path in sorted(home.root.glob("credentials/*-allowFrom.json")):
        home.allow(path.name.partition("-")[0], parsed(path).get("allowFrom", ()))
    for row in rows(state, "channel_pairing_allow_entries"):
        home.allow(row["channel_key"], [row["entry"]])
    home.owners = _accounts(config.take("commands", "ownerAllowFrom") or ())
    links = config.take("session", "identityLinks") or {}
    home.same_person = [_accounts(names) for names in links.values()]


def _accounts(names: Any) -> list[Who]:
    return [Who(*str(name).split(":", 1)) for name in names if ":" in str(name)]
