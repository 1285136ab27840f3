"""Home Assistant: what happens in the house starts turns, and answers are notifications."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from config.plugins import Plugin, lazy
from config.settings import Config, Names, Url
from connectors.contract import Connector, PlatformSettings


class HomeAssistantSettings(PlatformSettings):
    table = "homeassistant"
    needs_owner = False
    model_config = SettingsConfigDict(env_prefix="HASS_")

    url: Url = Field("http://homeassistant.local:8123", description="Where it listens.")
    token: SecretStr = Field(SecretStr(""), description="An administrator's long-lived token.")
    watch: Names = Field((), description="Entities whose changes start a turn. `*` is a wildcard.")
    events: Names = Field((), description="Types of event that start a turn.")
    cooldown_seconds: float = Field(
        60, ge=0, description="Between two reports of one entity or type of event."
    )
    reports_an_hour: int = Field(30, ge=1, description="Further ones wait, and come together.")
    prompt: str = Field(
        "Tell me in a sentence what has happened at home.", description="What a report asks for."
    )
    allow: Names = Field((), description="Grants for those turns, such as `service:light.turn_on`.")
    notify: str = Field(
        "", description="The owner's notify service. Unset, answers go to their home chat."
    )
    notify_users: dict[str, str] = Field(
        {}, description="The notify service of each other user id. These can pair."
    )


PLUGIN: Plugin[Config, Connector] = Plugin(
    "Home Assistant",
    lazy("connectors.homeassistant.connector:HomeAssistant"),
    settings=(HomeAssistantSettings,),
    enabled=lambda config: config.has(HomeAssistantSettings, "token"),
    asks=("url", "token", "notify"),
)
