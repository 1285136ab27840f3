"""The default embedded model learns from a transcript that it made itself."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
import skills_ref
from huggingface_hub import constants

from agent_core.learning.evaluation import run_trial, scratch_core
from agent_core.learning.families import FAMILIES
from config.home import Home
from config.settings import Config
from tests.needs import need

pytestmark = [pytest.mark.full, pytest.mark.timeout(3000), pytest.mark.xdist_group("real_model")]


async def test_reflection_yields_a_valid_skill_and_a_correct_note(tmp_path):
    cache, tally = Path(constants.HF_HUB_CACHE), FAMILIES["tally"]
    need(any(cache.glob("*SmolLM3-3B*/keryx/model.gguf")), "the embedded model is not downloaded")

    def case(number):
        plain = tally.case(number)
        return replace(plain, correction=f"{plain.correction} By the way, I live in Porto.")

    async with scratch_core(Config(Home(tmp_path), os.environ, {"model": "local:"})) as core:
        await run_trial(core, replace(tally, case=case), 0, "person-2")
        (skill,) = (core.config.home.scope("person-2") / "skills").iterdir()
        notes = [text for (text,) in await core.db.all("SELECT text FROM notes")]
        print(text := (skill / "SKILL.md").read_text(), notes)

        assert skills_ref.validate(skill) == []
    assert "tally add" in text
    assert ["Porto" in note for note in notes] == [True]
