"""Counts with a Hugging Face tokenizer. Needs the `research` extra."""

from pathlib import Path

import huggingface_hub
import tokenizers

from agent_core.training.compress import Count
from config.errors import KeryxError

_FILE = "tokenizer.json"


def token_counter(name: str) -> Count:
    """`name` is a repository, a folder or a file."""
    path = Path(name).expanduser()
    try:
        found = path / _FILE if path.is_dir() else path
        file = str(found) if found.exists() else huggingface_hub.hf_hub_download(name, _FILE)
        tokenizer = tokenizers.Tokenizer.from_file(file)
    except Exception as error:  # The two libraries' errors have no other base in common.
        raise KeryxError(
            f"Cannot load the tokenizer {name} ({type(error).__name__}).",
            fix=f"Name a repository or a folder that has {_FILE}. A gated one needs HF_TOKEN.",
        ) from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))
