"""Against the real `datasets`, `transformers` and Atropos API server."""

import asyncio
import itertools
import sys
from importlib import resources
from pathlib import Path

import aiohttp
import huggingface_hub
import pytest

from agent_core.training.masking import MASKED, Masker
from config.errors import KeryxError
from tests.agent_core.training import exported, keryx, write_rows
from tests.fakes.model import calls, says
from tests.fakes.server import until
from tests.needs import need
from tests.servers.mcp import free_port
from tests.world import kill

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


@pytest.fixture
def folder():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    found = huggingface_hub.try_to_load_from_cache(name, "tokenizer.json")
    need(isinstance(found, str), f"{name} is not downloaded: .ci/run --full does that")
    return Path(found).parent


@pytest.fixture
def template():
    """Qwen's, which uses the same special tokens."""
    return resources.files("atroposlib") / "utils/tokenizers/qwen_chat_template.jinja"


@pytest.fixture
def tokenizer(folder):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)


async def test_exports_load_and_render_through_a_real_template(
    world, tokenizer, template, tmp_path
):
    world.model.script(says("Hello."), calls("terminal", command="echo 4"), says("5"), says("4"))
    for text in ("Hi", "/new", "Add", "/retry"):
        await world.owner.dm(text)
    write_rows(tmp_path / "in.jsonl", [{"prompt": "a", "id": 1}, {"prompt": "b", "check": "true"}])
    await keryx(world, "batch", tmp_path / "in.jsonl", "-o", tmp_path)

    def loaded(file):
        load = pytest.importorskip("datasets").Dataset.from_json
        return list(load(str(file), cache_dir=tmp_path / f"cache-{file.stem}"))

    assert len(loaded(tmp_path / "trajectories.jsonl")) == 2
    for form in ("sharegpt", "preferences", "openai"):
        rows = await exported(world, "--format", form)
        back = loaded(write_rows(tmp_path / f"{form}.jsonl", rows))
        assert [row | {"timestamp": 0} for row in back] == [row | {"timestamp": 0} for row in rows]
    text = tokenizer.apply_chat_template(
        back[-1]["messages"], back[-1]["tools"], chat_template=template.read_text(), tokenize=False
    )
    assert '<tool_call>\n{"name": "terminal", "arguments": {"command": "echo 4"}}' in text
    assert "<tool_response>\n4\n</tool_response>" in text
    assert '"name": "read_file"' in text


def test_a_template_that_drops_tool_calls_is_refused(tokenizer):
    with pytest.raises(KeryxError, match="drops tool calls"):
        Masker(tokenizer)


async def test_atropos_hands_out_our_groups_with_only_the_assistant_unmasked(
    idle_world, folder, template, tokenizer
):
    world, url, words = idle_world, f"http://127.0.0.1:{free_port()}", itertools.cycle("yn")
    world.environ["WANDB_MODE"] = "disabled"
    world.model.default = lambda request: (
        says("Written.")
        if request["messages"][-1]["role"] == "tool"
        else calls("terminal", command=f"echo {next(words)} | tee -a a")
    )
    tasks = write_rows(world.root / "in.jsonl", [{"prompt": "Go", "check": '[ "$(cat a)" = y ]'}])
    api = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("run-api"), "--host", "127.0.0.1"),
        *("--port", url.rpartition(":")[2]),
        env=world.environ, cwd=world.root, stdout=asyncio.subprocess.DEVNULL,
    )  # fmt: skip

    async def ask(path, body=None):
        await asyncio.sleep(0.3)
        try:
            async with aiohttp.request("POST" if body else "GET", url + path, json=body) as answer:
                return await answer.json()
        except aiohttp.ClientConnectionError:
            return None

    async def next_batch():
        assert environment.returncode is None, await environment.stderr.read()
        return (await ask("/batch"))["batch"]

    try:
        trainer = {"wandb_group": "", "wandb_project": "", "checkpoint_dir": str(world.root)}
        trainer |= {"batch_size": 4, "max_token_len": 8192, "save_checkpoint_interval": -1}
        await until(lambda: ask("/register", trainer | {"starting_step": 0, "num_steps": 9}), 100)
        environment = await world.spawn(
            *("atropos", "serve", tasks, "--api", url, "--group-size", 2, "--groups", 1),
            *("--tokenizer", folder, "--chat-template", template),
        )
        groups = await until(next_batch, 200)
    finally:
        await kill(api)

    assert [sorted(group["scores"]) for group in groups] == [[0, 1], [0, 1]]
    assert await environment.wait() == 1
    assert b"does not answer" in await environment.stderr.read()
    group = groups[0]
    for tokens, masks, score in zip(group["tokens"], group["masks"], group["scores"], strict=True):
        assert all(mask in (token, MASKED) for token, mask in zip(tokens, masks, strict=True))
        command = f"echo {'y' if score else 'n'} | tee -a a"
        assert tokenizer.decode([mask for mask in masks if mask != MASKED]) == (
            f'<tool_call>\n{{"name": "terminal", "arguments": {{"command": "{command}"}}}}\n'
            "</tool_call><|im_end|>Written.<|im_end|>"
        )
