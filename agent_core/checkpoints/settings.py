"""The `[checkpoints]` table."""

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from config.settings import Section


class CheckpointSettings(Section):
    table = "checkpoints"
    model_config = SettingsConfigDict(env_prefix="KERYX_CHECKPOINTS_")

    enabled: bool = Field(
        True, description="Keep copies for /undo. Without them, destructive commands ask."
    )
    days: float = Field(14, gt=0, le=3650, description="How long a turn's changes can be undone.")
    megabytes: int = Field(
        1000,
        ge=1,
        le=1_000_000,
        description="Room for the owner's checkpoints. Any other person or room gets a fifth.",
    )
