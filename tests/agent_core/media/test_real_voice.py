"""Piper and faster-whisper themselves, with the smallest Whisper."""

import io
import os
import re
import wave
from difflib import SequenceMatcher

import pytest

from tests.fakes.model import calls, says
from tests.fakes.server import until
from tests.needs import need

pytestmark = [pytest.mark.full, pytest.mark.timeout(900), pytest.mark.xdist_group("voice")]

SENTENCE = "Please remind me to water the garden tomorrow morning."


def words_of(text):
    return re.findall(r"\w+", text.lower())


@pytest.fixture
async def world(begin):
    cache = os.environ.get("KERYX_TESTS_VOICE_MODELS")
    need(cache, "Piper and Whisper are not installed: see .ci/servers/full/voice.sh")
    environ = {"HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "1", "KERYX_TRANSCRIPTION_MODEL": "tiny"}
    return await begin(environ)


async def said_after(world, **fields):
    """As `dm`, with the patience that a real model needs."""
    before = len(world.ada.heard)
    world.ada.send(**fields)
    gateway = world.gateway
    await until(lambda: not (world.telegram.updates or gateway.lanes.busy), seconds=400)
    await world.settled()
    return "\n".join(world.ada.heard[before:])


async def test_a_sentence_goes_from_text_to_a_voice_note_and_back(world):
    world.model.script(calls("text_to_speech", text=SENTENCE), says("There."))
    await said_after(world, text="Say it")
    (sent,) = (sent.file for sent in world.telegram.shown(world.ada.id) if sent.file)
    field, name, data = sent
    assert (field, name, data[:4], data[28:36]) == ("voice", "voice.ogg", b"OggS", b"OpusHead")

    said = await said_after(world, voice=world.telegram.upload(data, duration=3))
    # The voice is a little different each time, and the smallest Whisper mishears a word of some.
    assert SequenceMatcher(None, words_of(said), words_of(f"You said: {SENTENCE}")).ratio() > 0.75

    world.environ["KERYX_TRANSCRIPTION_MINUTES"] = "0.025"
    await world.restart()
    said = await said_after(world, voice=world.telegram.upload(data, duration=3))
    assert "only to the first 0.025 minutes" in said
    assert "remind" in said
    assert "morning" not in said


async def test_silence_is_not_made_into_words(world):
    with wave.open(sound := io.BytesIO(), "wb") as wav:
        wav.setparams((1, 2, 16000, 0, "NONE", ""))
        wav.writeframes(bytes(64000))
    note = world.telegram.upload(sound.getvalue(), duration=2)
    assert "I heard no words" in await said_after(world, voice=note)
