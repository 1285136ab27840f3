"""Who transcribes, speaks and draws."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from agent_core.models.providers import OPENAI_URL, OpenAISettings
from config.plugins import installed
from config.settings import Config, Section, Url


class ServiceSettings(Section):
    base_url: Url | None = Field(
        None, description="Another address for the provider. Alone, it means an OpenAI-style API."
    )
    api_key: SecretStr | None = Field(
        None, description="The key for `base_url`, or in place of the provider's usual one."
    )
    model: str | None = Field(None, description="Unset, the provider's default.")
    dollars: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="What one API call costs, for usage and caps."
    )


class TranscriptionSettings(ServiceSettings):
    table = "transcription"
    model_config = SettingsConfigDict(env_prefix="KERYX_TRANSCRIPTION_")

    provider: Literal["auto", "local", "groq", "openai", "off"] = Field(
        "auto", description="`local`, `groq`, `openai` or `off`. `auto` takes the first at hand."
    )
    language: str | None = Field(
        None, pattern="^[a-z]{2,3}$", description="A code such as `de`. Unset, it is detected."
    )
    minutes: float = Field(
        15, gt=0, le=120, description="The local model hears only this much of a recording."
    )


class SpeechSettings(ServiceSettings):
    table = "speech"
    model_config = SettingsConfigDict(env_prefix="KERYX_SPEECH_")

    provider: Literal["auto", "local", "elevenlabs", "openai", "off"] = Field(
        "auto",
        description="`local`, `elevenlabs`, `openai` or `off`. `auto` takes one of the first two.",
    )
    voice: str | None = Field(
        None, description="A Piper voice's name or .onnx file, or the API's name for a voice."
    )


class DrawingSettings(ServiceSettings):
    table = "drawing"
    model_config = SettingsConfigDict(env_prefix="KERYX_DRAWING_")

    provider: Literal["auto", "fal", "openai", "off"] = Field(
        "auto", description="`fal`, `openai` or `off`. `auto` takes the first that has a key."
    )


def transcriber(config: Config) -> str | None:
    at_hand = {
        "local": installed("faster_whisper"),
        "groq": config.variable("GROQ_API_KEY"),
        "openai": _at_openai(config),
    }
    return _chosen(config.read(TranscriptionSettings), at_hand)


def speaker(config: Config) -> str | None:
    # Never OpenAI unasked: it ends its speech API in January 2027.
    at_hand = {"local": installed("piper"), "elevenlabs": config.variable("ELEVENLABS_API_KEY")}
    return _chosen(config.read(SpeechSettings), at_hand)


def painter(config: Config) -> str | None:
    at_hand = {"fal": config.variable("FAL_KEY"), "openai": _at_openai(config)}
    return _chosen(config.read(DrawingSettings), at_hand)


def _chosen(
    settings: TranscriptionSettings | SpeechSettings | DrawingSettings,
    at_hand: Mapping[str, object],
) -> str | None:
    if settings.provider != "auto":
        return None if settings.provider == "off" else settings.provider
    if settings.base_url:
        return "openai"
    return next((name for name, there in at_hand.items() if there), None)


def _at_openai(config: Config) -> bool:
    """Another server that speaks OpenAI's chat format seldom has its other APIs."""
    openai = config.read(OpenAISettings)
    return openai.api_key is not None and openai.base_url == OPENAI_URL
