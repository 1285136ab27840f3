"""The `[memory]` table."""

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from config.settings import Section


class MemorySettings(Section):
    table = "memory"
    model_config = SettingsConfigDict(env_prefix="KERYX_MEMORY_")

    retention_days: float | None = Field(
        None, ge=1, description="Erase messages older than this. Notes stay. Unset, keep all."
    )
    provider: str | None = Field(
        None, description="The external memory provider, or `none`. Unset, one with a key."
    )
    provider_seconds: float = Field(
        1.5, gt=0, le=30, description="How long an answer waits for the provider's recall."
    )
