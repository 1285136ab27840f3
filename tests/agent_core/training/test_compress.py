import contextlib
import re

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from agent_core.training.compress import Compressor, DoesNotFit, Layout
from agent_core.training.formats import Trajectory
from config.errors import KeryxError
from tests.agent_core.training import keryx, read_rows, write_rows
from tests.fakes.model import says


def work(sizes, form="openai"):
    """A request, a round of two calls for each size, and an answer."""
    messages = [{"role": "user", "content": "Do it"}]
    for n, size in enumerate(sizes):
        ids, function = (f"a{n}", f"b{n}"), {"name": "look", "arguments": "{}"}
        made = [{"id": id_, "function": function} for id_ in ids]
        messages.append({"role": "assistant", "content": f"step{n}", "tool_calls": made})
        result = {"role": "tool", "name": "look", "content": "word " * size}
        messages += [result | {"tool_call_id": id_} for id_ in ids]
    return Trajectory([*messages, {"role": "assistant", "content": "Done"}], []).as_format(form)


@given(st.lists(st.integers(0, 60), max_size=8), st.integers(20, 400), st.integers(1, 40))
async def test_it_fits_keeps_both_ends_and_parts_no_call_from_its_result(sizes, budget, wordy):
    async def summarise(transcript, tokens):
        return "so " * wordy

    row = work(sizes)
    with contextlib.suppress(DoesNotFit):
        fitted = await Compressor(budget, 20, lambda text: len(text.split()), summarise).fit(row)
        messages = fitted.row["messages"]
        assert fitted.after <= budget
        assert (messages[:4], messages[-1]) == (row["messages"][:4], row["messages"][-1])
        assert re.fullmatch("u(att)*u?(att)*a", "".join(m["role"][0] for m in messages))
        assert (fitted.row == row) == (fitted.before <= budget)


async def test_an_empty_summary_is_no_success():
    async def summarise(transcript, tokens):
        return " "

    with pytest.raises(DoesNotFit, match="empty summary"):
        await Compressor(300, 20, lambda text: len(text.split()), summarise).fit(work([1, 400]))


async def test_the_command_reports_what_it_saved_and_what_cannot_fit(idle_world, tmp_path, capsys):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    rows = [work([1], "sharegpt"), work([1, 200, 200, 1], "sharegpt"), work([400]), {"a": 1}]
    file = write_rows(tmp_path / "in.jsonl", rows)
    idle_world.model.side = says("It looked twice.")
    words = "trajectories", "compress", file, "--budget", 300, "-o", file, "--tokenizer"

    with pytest.raises(KeryxError, match="Cannot load the tokenizer"):
        await keryx(idle_world, *words, file)
    assert await keryx(idle_world, *words, tmp_path) == 1

    whole, short = read_rows(file)
    assert whole == rows[0]
    turns = rows[1]["conversations"]
    summary = {"from": "human", "value": "<summary>\nIt looked twice.\n</summary>"}
    assert short["conversations"] == [*turns[:4], summary, *turns[8:]]
    assert "step2" in idle_world.model.side_requests[0]["messages"][-1]["content"]
    report = capsys.readouterr().err
    assert "line 3 is left out: Its first and last turns take 8" in report
    assert "line 4 is left out: It is not a trajectory" in report
    assert re.search(r"1 fitted already, 1 shortened, 2 left out\. .* saving 8\d\d\.", report)


def test_reasoning_that_is_not_text_makes_no_trajectory():
    with pytest.raises(DoesNotFit, match="not a trajectory"):
        Layout.of({"messages": [{"role": "assistant", "reasoning_content": ["a"]}]})
