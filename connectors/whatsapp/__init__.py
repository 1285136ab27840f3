"""WhatsApp: a business number through Meta's Cloud API, or a personal one as a linked device."""

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from config.plugins import Plugin, lazy
from config.settings import Config, Url
from connectors.contract import Connector, PlatformSettings
from connectors.ids import Number, Numbers

_cloud = lazy("connectors.whatsapp.cloud:Cloud")
_linked = lazy("connectors.whatsapp.linked:Linked", extra="whatsapp")


class WhatsAppSettings(PlatformSettings):
    table = "whatsapp"
    model_config = SettingsConfigDict(env_prefix="WHATSAPP_")

    allowed_users: Numbers = Field((), description="Numbers that may write, each a member.")
    owner: Number | None = Field(None, description="The owner's number.")
    enabled: bool = Field(
        False,
        description="`true` links a personal number, which risks a ban, and needs no other value.",
    )
    dedicated: bool = Field(
        False,
        description="The linked number is Keryx's alone, so strangers may be offered pairing.",
    )
    answer_friends: bool = Field(
        False, description="On your own number, answer allowed people's direct chats, in your name."
    )
    cloud_phone_number_id: str = Field("", description="The Cloud API's id for the number.")
    cloud_access_token: SecretStr = Field(SecretStr(""), description="A system user's token.")
    cloud_app_secret: SecretStr = Field(SecretStr(""), description="It signs the webhook's calls.")
    cloud_verify_token: SecretStr = Field(
        SecretStr(""), description="Any secret, also given to Meta with the webhook."
    )
    cloud_template: str = Field(
        "", description="A template with one variable, for after the 24-hour window."
    )
    cloud_template_language: str = Field("en_US", description="That template's language.")
    cloud_api_base: Url = Field("https://graph.facebook.com/v25.0", description="The Graph API.")


def _uses_cloud(config: Config) -> bool:
    return config.has(WhatsAppSettings, "cloud_access_token")


def _is_enabled(config: Config) -> bool:
    linked = config.has(WhatsAppSettings, "enabled") and config.read(WhatsAppSettings).enabled
    return linked or _uses_cloud(config)


PLUGIN: Plugin[Config, Connector] = Plugin(
    "WhatsApp",
    lambda config: (_cloud if _uses_cloud(config) else _linked)(config),
    settings=(WhatsAppSettings,),
    enabled=_is_enabled,
    asks=(
        "enabled",
        "cloud_phone_number_id",
        "cloud_access_token",
        "cloud_app_secret",
        "cloud_verify_token",
    ),
)
