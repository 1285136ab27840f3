"""The `[terminal]` table, and the backends named under it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_settings import SettingsConfigDict

from config.settings import Names, Section

LONGEST_TIMEOUT = 3600


class BackendSettings(BaseModel):
    """One `[terminal.backends.NAME]`. docs/backends.md says which type reads which key."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    type: str
    about: str = Field("", max_length=200)
    network: bool = False
    image: str | None = None
    cpus: float | None = Field(None, gt=0)
    memory_mb: int | None = Field(None, ge=16)
    disk_mb: int | None = Field(None, ge=1)
    gpu: str | None = None
    idle_minutes: int = Field(15, ge=1)
    url: str | None = None
    host: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    user: str | None = None
    key: str | None = None
    known_hosts: str | None = None
    directory: str | None = None
    options: dict[str, Any] = {}
    """For a plugin's own type."""


class TerminalSettings(Section):
    table = "terminal"
    model_config = SettingsConfigDict(env_prefix="KERYX_TERMINAL_")

    backend: str = Field(
        "local", description="Where the owner's commands run: a backend's name or type, or sandbox."
    )
    sandbox: str = Field(
        "bubblewrap", description="The backend for members and rooms. `none` gives them no shell."
    )
    timeout: float = Field(
        180, gt=0, le=LONGEST_TIMEOUT, description="Seconds for a command that names no timeout."
    )
    pass_env: Names = Field(
        (), description="Variables that the owner's commands get. Their values are masked."
    )
    backends: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,40}$")], BackendSettings] = Field(
        {}, description="Named backends, a table each; see docs/backends.md."
    )

    def seconds_for(self, asked: float | None) -> float:
        """How long to wait for a command. Models write 0 or -1 for "as usual"."""
        return min(asked, LONGEST_TIMEOUT) if asked and asked > 0 else self.timeout
