"""OpenAI's published Whisper weights in faster-whisper's format, with no need of PyTorch."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ctranslate2.converters.transformers import WhisperLoader
from safetensors.numpy import load_file


class _Module:
    """Stands in for the PyTorch module at `path`, as far as the loader looks."""

    def __init__(self, tensors: dict[str, Any], path: str) -> None:
        self._tensors, self._path = tensors, path

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}"
        if path in self._tensors or name == "bias":
            return self._tensors.get(path)
        if not self._holds(path):
            raise AttributeError(path)
        return _Module(self._tensors, path)

    def __iter__(self) -> Iterator["_Module"]:
        number = 0
        while self._holds(path := f"{self._path}.{number}"):
            yield _Module(self._tensors, path)
            number += 1

    def _holds(self, path: str) -> bool:
        return any(name.startswith(f"{path}.") for name in self._tensors)


def _set_linear(spec: Any, module: Any) -> None:
    spec.weight = module.weight
    if module.bias is not None:
        spec.bias = module.bias


def convert(source: Path, target: Path) -> None:
    def read(name: str) -> Any:
        return json.loads((source / f"{name}.json").read_bytes())

    root = _Module(load_file(source / "model.safetensors"), "model")
    model = SimpleNamespace(
        model=root,
        proj_out=root.decoder.embed_tokens,  # Tied, and so not stored twice.
        config=SimpleNamespace(**read("config")),
        generation_config=SimpleNamespace(**read("generation_config")),
    )
    loader = WhisperLoader()
    loader.set_linear = _set_linear  # Its own asks transformers about the module's class.
    spec = loader.get_model_spec(model)
    loader.set_config(spec.config, model, None)
    tokenizer = read("tokenizer")
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    spec.register_vocabulary(sorted(ids, key=ids.get))
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source / name, target / name)
