"""The `[confinement]` table."""

from typing import Literal

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from config.settings import Section


class ConfinementSettings(Section):
    table = "confinement"
    model_config = SettingsConfigDict(env_prefix="KERYX_CONFINEMENT_")

    mechanism: Literal["auto", "landlock", "bubblewrap", "seatbelt", "none"] = Field(
        "auto", description="What holds the owner's commands. With `none`, tainted ones ask."
    )
