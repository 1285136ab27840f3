"""Tools for Home Assistant. They share its address and token with its connector."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from agent_core.hooks import Hook
from config.plugins import Plugin, lazy
from config.settings import Names, Section, Url


class HouseSettings(Section):
    table = "homeassistant"
    model_config = SettingsConfigDict(env_prefix="HASS_")

    url: Url = Field("http://homeassistant.local:8123", description="Where it listens.")
    token: SecretStr = Field(SecretStr(""), description="An administrator's long-lived token.")
    guarded: Names = Field((), description="More entities that ask first. `*` is a wildcard.")


PLUGIN: Plugin[object, Hook] = Plugin(
    "Home Assistant's devices",
    lazy("agent_core.home_assistant.tools:offering"),
    (HouseSettings,),
    enabled=lambda config: config.has(HouseSettings, "token"),
)
