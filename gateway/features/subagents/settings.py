"""How many subagents may work, and how much each may spend."""

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from config.settings import Section


class SubagentSettings(Section):
    table = "subagents"
    model_config = SettingsConfigDict(env_prefix="KERYX_SUBAGENTS_")

    parallel: int = Field(
        4, ge=1, le=32, description="How many work at once for one conversation. The rest queue."
    )
    depth: int = Field(
        1, ge=1, le=3, description="Levels of subagents. At 1, a subagent cannot delegate."
    )
    steps: int = Field(30, ge=2, description="The model calls that each may make.")
    tokens: int = Field(
        500_000, ge=1000, description="The tokens that each may use, cached input aside."
    )
