"""Honcho's settings and registration."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from agent_core.external_memory.hook import MemoryProvider
from config.plugins import Plugin, lazy
from config.settings import Config, Section, Url


class HonchoSettings(Section):
    table = "honcho"
    model_config = SettingsConfigDict(env_prefix="HONCHO_")

    api_key: SecretStr | None = Field(None, description="Turns Honcho on as the memory provider.")
    base_url: Url | None = Field(None, description="A Honcho of your own. It also turns Honcho on.")
    workspace_id: str = Field(
        "keryx", pattern=r"^[A-Za-z0-9_-]{1,100}$", description="Give each Keryx home its own."
    )


def _configured(config: Config) -> bool:
    settings = config.read(HonchoSettings)
    return bool(settings.api_key or settings.base_url)


_connect = lazy("agent_core.external_memory.honcho:HonchoMemory", extra="honcho")
PLUGIN: Plugin[Config, MemoryProvider] = Plugin(
    "Honcho", lambda config: _connect(config.read(HonchoSettings)), (HonchoSettings,), _configured
)
