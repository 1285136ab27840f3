"""Finds a Whisper model or a Piper voice on disk, or else downloads it once."""

import re
import tempfile
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants

from config.errors import KeryxError, SetupError
from config.plugins import lazy

_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23]")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_VOICE = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_READY = ("config.json", "tokenizer.json", "vocabulary.txt", "vocabulary.json", "model.bin")
_PUBLISHED = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
_FEATURES = "preprocessor_config.json"

_convert = lazy("agent_core.media.whisper_convert:convert")
_WhisperModel = lazy("faster_whisper:WhisperModel")


def load_whisper(name: str) -> Any:
    return _WhisperModel(str(_whisper_folder(name)), device="cpu", compute_type="int8")


def voice_file(name: str) -> Path:
    if found := _VOICE.fullmatch(name):
        locale, language, speaker, quality = found.groups()
        path = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
        folder = _fetched("rhasspy/piper-voices", (f"{path}.json", path), "speech.voice")
        return folder / path
    if (file := Path(name).expanduser()).is_file():
        return file
    raise SetupError(
        f"There is no Piper voice `{name}`.",
        fix="Set `speech.voice` to a name such as en_GB-cori-high, or to an .onnx file.",
    )


def _whisper_folder(name: str) -> Path:
    setting = "transcription.model"
    if not _SIZE.fullmatch(name):
        if (folder := Path(name).expanduser()).joinpath("model.bin").is_file():
            return folder
        if _REPOSITORY.fullmatch(name):
            return _fetched(name, (_FEATURES, *_READY), setting)
        raise SetupError(
            f"There is no Whisper model `{name}`.",
            fix=f"Set `{setting}` to tiny, base, small, medium or large-v3, or to a repository or "
            "folder in faster-whisper's format.",
        )
    converted = Path(constants.HF_HUB_CACHE, f"models--openai--whisper-{name}", "keryx")
    if converted.exists():
        return converted
    try:
        return _fetched(f"Systran/faster-whisper-{name}", (_FEATURES, *_READY), setting)
    except KeryxError:  # A mirror of the hub may hold only the publisher's weights.
        published = _fetched(f"openai/whisper-{name}", (_FEATURES, *_PUBLISHED), setting)
    with tempfile.TemporaryDirectory(dir=converted.parent) as drafts:
        _convert(published, draft := Path(drafts, "model"))
        return converted if converted.exists() else draft.rename(converted)


def _fetched(repository: str, files: tuple[str, ...], setting: str) -> Path:
    """The last file is the weights, whose presence says that the download was whole."""
    *small, weights = files
    path = huggingface_hub.try_to_load_from_cache(repository, weights)
    if not isinstance(path, str):
        try:
            huggingface_hub.snapshot_download(repository, allow_patterns=small)
            path = huggingface_hub.hf_hub_download(repository, weights)
        except Exception as error:  # The hub's and its HTTP client's errors share no other base.
            raise KeryxError(
                f"Cannot download {weights} of {repository} ({type(error).__name__}).",
                fix=f"Check the network, and `{setting}`.",
            ) from error
    return Path(path.removesuffix(weights))
