"""Reads a Hermes Agent home."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from agent_core.models.providers import PRESETS
from config.files import read_text
from config.home import PROFILE_NAME
from gateway.features.cron.jobs import Options
from gateway.features.cron.schedule import Interval, Once
from gateway.features.importers import reading
from gateway.features.importers.hermes_chats import read_chats
from gateway.features.importers.imported_home import ImportedHome, OldJob, Place, Who
from gateway.features.importers.reading import (
    Tree,
    filled,
    listed,
    moment,
    parsed,
    skipping_malformed,
)
from memory.notes.store import Target
from memory.skills.folders import find_skills, main_text
from memory.skills.format import read_card, slug

MARKS = ("config.yaml", "state.db", "memories", "SOUL.md")
_READ = (*MARKS, "auth.json", "skills", "cron", "scripts", "profiles", "active_profile", "pairing")
_TOOLSETS = {"code_execution": "code", "session_search": "history", "todo": "basics"}
_SIGN_INS = ("ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_PLAIN = {
    ("timezone",): "timezone",
    ("agent", "max_turns"): "max_steps",
    ("agent", "reasoning_effort"): "models.reasoning",
    ("terminal", "timeout"): "terminal.timeout",
}


def usual_folder() -> Path:
    return Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser()


def read(root: Path) -> list[ImportedHome]:
    active = (read_text(root / "active_profile") or "").strip()
    names = [
        path.name for path in sorted(root.glob("profiles/*/")) if PROFILE_NAME.fullmatch(path.name)
    ]
    others = [
        ImportedHome("hermes", root / "profiles" / name, name, name == active) for name in names
    ]
    return [_fill(home) for home in (ImportedHome("hermes", root), *others)]


def _fill(home: ImportedHome) -> ImportedHome:
    config = Tree(home.root / "config.yaml", yaml.safe_load)
    reading.read_variables(home, home.root / ".env")
    for part in (_persona, _memories, _keys, _models, _settings, _backend, _access, _skills, _jobs):
        with skipping_malformed(home, part.__name__.strip("_")):
            part(home, config)
    home.chats = lambda: read_chats(home)
    config.take("_config_version")
    config.leave_the_rest(home)
    reading.skip_other_files(home, home.root, (*_READ, "platforms"))
    return home


def _persona(home: ImportedHome, config: Tree) -> None:
    home.persona = read_text(home.root / "SOUL.md") or ""
    manners = (config.take("agent", "personalities") or {}) | (config.take("personalities") or {})
    for name, manner in manners.items():
        text = "\n".join(map(str, manner.values())) if isinstance(manner, dict) else str(manner)
        home.files[f"personalities/{slug(str(name))}.md"] = text


def _memories(home: ImportedHome, config: Tree) -> None:
    for target in Target:
        text = read_text(home.root / "memories" / f"{target.upper()}.md", reading.FILE_BYTES) or ""
        entries = re.split(r"^[^\S\n]*§[^\S\n]*$", text, flags=re.MULTILINE)
        home.notes += [(target, entry) for entry in entries if entry.strip()]


def _keys(home: ImportedHome, config: Tree) -> None:
    for name in _SIGN_INS:
        if home.variables.pop(name, None):
            home.skip(name, reading.SIGN_IN)
    auth = parsed(home.root / "auth.json")
    for provider in auth.get("providers") or ():
        home.skip(provider, reading.SIGN_IN)
    for provider, pool in (auth.get("credential_pool") or {}).items():
        for entry in pool:
            if entry.get("auth_type") != "api_key":
                home.skip(provider, reading.SIGN_IN)
            elif entry.get("access_token") and not provider.startswith("custom"):
                reading.keep_key(home, provider, entry["access_token"])


def _models(home: ImportedHome, config: Tree) -> None:
    for server in config.take("custom_providers") or ():
        with skipping_malformed(home, "one of custom_providers"):
            _server(home, server, str(server.get("name")))
    main = config.take("model") or {}
    main = {"default": main} if isinstance(main, str) else main
    if name := _model(home, main | {"model": main.get("default") or main.get("model")}):
        home.settings["model"] = name
        home.settings["context_tokens"] = main.get("context_length")
    fallbacks = [_model(home, entry) for entry in config.take("fallback_providers") or ()]
    home.settings["models.fallbacks"] = list(filter(None, fallbacks))


def _server(home: ImportedHome, entry: dict[str, Any], name: str) -> str:
    url, prefix = filled(home, entry["base_url"]), "models.servers."
    for key, known in home.settings.items():
        if key.startswith(prefix) and known["base_url"] == url:
            if "key_variable" in known or not entry.get("api_key"):
                return key.removeprefix(prefix)
            name = key.removeprefix(prefix)
    wire = {"anthropic_messages": "messages", "codex_responses": "responses"}
    key = filled(home, entry.get("api_key"))
    return reading.add_server(home, name, url, key, wire=wire.get(entry.get("api_mode", "")))


def _model(home: ImportedHome, entry: dict[str, Any]) -> str | None:
    if not (model := filled(home, entry.get("model"))):
        return None
    provider = str(entry.get("provider") or "auto").removeprefix("custom:")
    if provider == "auto" and not entry.get("base_url"):
        presets = (PRESETS["openrouter"], *PRESETS.values())
        provider = next((p.name for p in presets if home.variables.keys() & p.keys), "openai")
    here, url = reading.provider_here(provider), filled(home, entry.get("base_url")).rstrip("/")
    if not url and f"models.servers.{slug(provider)}" in home.settings:
        return f"{slug(provider)}:{model}"
    if url and not here:
        return f"{_server(home, entry, provider)}:{model}"
    if not here:
        home.skip(f"the model {model}", f"Keryx lacks the provider {provider}")
        return None
    if entry.get("api_key"):
        reading.keep_key(home, here, filled(home, entry["api_key"]))
    if url and here in PRESETS and not url.startswith(PRESETS[here].url):
        home.variables.setdefault(f"{PRESETS[here].variable}_BASE_URL", url)
    return f"{here}:{model}"


def _settings(home: ImportedHome, config: Tree) -> None:
    home.settings |= {ours: filled(home, config.take(*theirs)) for theirs, ours in _PLAIN.items()}
    home.settings["timezone"] = home.variables.pop("HERMES_TIMEZONE", home.settings["timezone"])
    with skipping_malformed(home, "mcp_servers"):
        home.mcp = dict(config.take("mcp_servers") or {})
    if config.peek("memory", "provider") == "honcho":
        home.settings["memory.provider"] = config.take("memory", "provider")
    if url := config.take("platforms", "telegram", "extra", "base_url"):
        home.settings["telegram.api_base"] = filled(home, url).removesuffix("/bot")
    if (mode := config.peek("session_reset", "mode")) in ("none", "idle", "both"):
        config.take("session_reset", "mode")
        minutes = config.take("session_reset", "idle_minutes") or 1440
        home.settings["rollover_hours"] = 0 if mode == "none" else minutes / 60
    for key in ("approvals", "command_allowlist"):
        if config.take(key):
            home.skip(key, "Keryx asks by rules of its own; answer “Always” to keep an approval")
    for platform, settings in (config.peek("platforms") or {}).items():
        if settings and settings.pop("enabled", True) is False:
            for name in [
                name for name in home.variables if name.startswith(f"{platform.upper()}_")
            ]:
                del home.variables[name]
                home.skip(name, "its platform was switched off")


def _backend(home: ImportedHome, config: Tree) -> None:
    if (kind := config.take("terminal", "backend") or "local") == "local":
        return
    backend = {"type": kind, "network": True, "image": config.take("terminal", f"{kind}_image")}
    for key in ("host", "user", "port", "key") if kind == "ssh" else ():
        backend[key] = home.variables.pop(f"TERMINAL_SSH_{key.upper()}", None)
    home.settings["terminal.backends.hermes"] = {k: v for k, v in backend.items() if v}
    home.settings["terminal.backend"] = "hermes"


def _access(home: ImportedHome, config: Tree) -> None:
    everywhere = listed(home.variables.pop("GATEWAY_ALLOWED_USERS", ""))
    lists = r"([A-Z_]+?)_(ALLOWED_USERS|GROUP_ALLOWED_CHATS|ALLOWED_CHANNELS)"
    for found in filter(None, [re.fullmatch(lists, name) for name in home.variables]):
        if found[1].endswith("_GROUP"):  # Allowed in groups only, which Keryx cannot say.
            continue
        platform, ids = found[1].lower(), listed(home.variables.pop(found[0]))
        if found[2] == "ALLOWED_USERS":
            home.allow(platform, ids)
        else:
            home.groups |= {Who(platform, chat) for chat in ids}
    for name in home.variables:
        if bot := re.fullmatch(r"([A-Z]+)_(BOT_TOKEN|ACCOUNT|IMAP_HOST|HOMESERVER)", name):
            home.allow(bot[1].lower(), everywhere)
    for folder in ("pairing", "platforms/pairing"):
        for path in sorted(home.root.glob(f"{folder}/*-approved.json")):
            with skipping_malformed(home, path.name):
                for user, entry in parsed(path).items():
                    who = Who(path.name.removesuffix("-approved.json"), user)
                    home.allowed[who] = str(entry.get("user_name") or "")


def _skills(home: ImportedHome, config: Tree) -> None:
    own = home.root / "skills"
    home.settings["skills.disabled"] = list(map(slug, listed(config.take("skills", "disabled"))))
    outside = listed(config.take("skills", "external_dirs"))
    roots = [own, *(home.root / Path(filled(home, folder)).expanduser() for folder in outside)]
    manifest = (read_text(own / ".bundled_manifest") or "").split("\n")
    bundled = {slug(line.partition(":")[0]) for line in manifest}
    wanted = set()
    with skipping_malformed(home, "skills/.usage.json"):
        usage = parsed(own / ".usage.json").items()
        wanted |= {slug(n) for n, uses in usage if uses.get("use_count") or uses.get("patch_count")}
    named = read_text(home.root / "cron" / "jobs.json", reading.FILE_BYTES) or ""
    for folder in (folder for root in roots for folder in find_skills(root)):
        with skipping_malformed(home, f"the skill {folder.name}"):
            name = read_card(main_text(folder) or "", folder.name).name
            if name in bundled - wanted and f'"{name}"' not in named:
                why = "it came with Hermes and was never used; `keryx skills install DIR` adds one"
                home.skip(name, why)
            else:
                home.skills.append(folder)
    if any(own.glob(".archive/*")):
        home.skip("skills/.archive", "Hermes had retired those skills")


def _jobs(home: ImportedHome, config: Tree) -> None:
    found = sorted(home.root.glob("scripts/**/*"))
    scripts = (path for path in found if path.is_file() and "__pycache__" not in path.parts)
    home.files |= {str(path.relative_to(home.root)): path for path in scripts}
    stored = parsed(home.root / "cron" / "jobs.json")
    for number, job in enumerate(stored if isinstance(stored, list) else stored.get("jobs", ()), 1):
        with skipping_malformed(home, f"job {number}"):
            home.jobs.append(_job(home, job))
    if any(home.root.glob("cron/output/*/*")):
        home.skip("cron/output", "the runs come along as conversations")


def _job(home: ImportedHome, job: dict[str, Any]) -> OldJob:
    schedule, repeat, origin = job["schedule"], job.get("repeat") or {}, job.get("origin") or {}
    when: str | Once | Interval
    if schedule["kind"] == "interval":
        seconds, due = round(float(schedule["minutes"]) * 60), job.get("next_run_at")
        when = Interval(seconds, moment(due) - seconds if due else moment(job["created_at"]))
    else:
        when = Once(moment(schedule["run_at"])) if schedule["kind"] == "once" else schedule["expr"]
    deliver = listed(job.get("deliver")) or ["local"]
    if "all" in deliver:
        homes = (re.fullmatch(r"(\w+)_HOME_CHANNEL", name) for name in home.variables)
        deliver = [*(set(deliver) - {"all"}), *(found[1].lower() for found in homes if found)]
    provider = job.get("provider") or str(home.settings.get("model")).partition(":")[0]
    options = Options(
        deliver=tuple(deliver),
        verbatim=bool(job.get("no_agent")),
        directory=job.get("workdir"),
        skills=tuple(map(slug, listed(job.get("skills") or job.get("skill")))),
        model=_model(home, job | {"provider": provider}),
        toolsets=tuple(_TOOLSETS.get(name, name) for name in listed(job.get("enabled_toolsets"))),
    )
    place = Place()
    if origin.get("platform") and origin.get("chat_id"):
        chat, user = Who(origin["platform"], str(origin["chat_id"])), origin.get("user_id")
        speaker = Who(chat.platform, str(user)) if user else chat if chat in home.allowed else None
        place = Place(
            speaker, "", chat, chat.id.startswith("-"), str(origin.get("thread_id") or "")
        )
    return OldJob(
        str(job["id"]),
        str(job.get("name") or job["id"]),
        "" if options.verbatim else str(job.get("prompt") or ""),
        when,
        enabled=bool(job.get("enabled", True)) and job.get("state") != "paused",
        runs_left=max(0, int(repeat["times"]) - int(repeat.get("completed") or 0))
        if repeat.get("times")
        else None,
        options=options,
        origin=place,
        script=job.get("script") or "",
        context_from=tuple(listed(job.get("context_from"))),
    )
