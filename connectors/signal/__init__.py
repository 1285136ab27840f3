"""Signal, through signal-cli's HTTP daemon."""

from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_settings import SettingsConfigDict

from config.plugins import Plugin, lazy
from config.settings import Config, Url
from connectors.contract import Connector, PlatformSettings
from connectors.ids import LowerName, LowerNames, tidy_number

Id = Annotated[LowerName, AfterValidator(tidy_number)]
Ids = Annotated[LowerNames, AfterValidator(lambda names: tuple(map(tidy_number, names)))]


class SignalSettings(PlatformSettings):
    table = "signal"
    model_config = SettingsConfigDict(env_prefix="SIGNAL_")

    allowed_users: Ids = Field((), description="Numbers or UUIDs that may write, each a member.")
    owner: Id | None = Field(None, description="The owner's number or UUID.")
    account: Id = Field("", description="The number that signal-cli holds, as +15551234567.")
    http_url: Url = Field("http://127.0.0.1:8080", description="Where signal-cli listens.")
    dedicated: bool = Field(
        False, description="The number is Keryx's alone, so strangers may be offered pairing."
    )
    answer_friends: bool = Field(
        False, description="On your own number, answer allowed people's direct chats, in your name."
    )


PLUGIN: Plugin[Config, Connector] = Plugin(
    "Signal",
    lazy("connectors.signal.connector:Signal"),
    settings=(SignalSettings,),
    enabled=lambda config: config.has(SignalSettings, "account"),
    asks=("account",),
)
