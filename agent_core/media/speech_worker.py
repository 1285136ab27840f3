"""Decodes, encodes, transcribes and speaks. Run by `child.run_worker`."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator

import av

from agent_core.children.worker import work
from config.errors import KeryxError
from config.plugins import lazy

_WHISPER_RATE, _OPUS_RATE, _OPUS_BITS = 16_000, 48_000, 24_000
_LONGEST_ENCODED_MINUTES = 120
# No playlists, which would have FFmpeg open the files and addresses that they name.
_FORMATS = "ogg,mp3,wav,flac,aac,amr,mov,matroska,caf,aiff,asf,avi"

_whisper = lazy("agent_core.media.speech_models:load_whisper")
_voice = lazy("agent_core.media.speech_models:voice_file")


def transcribe(data: bytes, model: str, language: str, minutes: str) -> bytes:
    import numpy as np  # noqa: PLC0415 - Encoding needs none.

    limit, samples = int(float(minutes) * 60 * _WHISPER_RATE), bytearray()
    for frame in _decoded(data, _WHISPER_RATE):
        samples += bytes(frame.planes[0])[: frame.samples * 2]
        if len(samples) > limit * 2:
            break
    audio = np.frombuffer(samples, np.int16)[:limit].astype(np.float32) / 32768
    whisper = _whisper(model)
    if language and language not in whisper.supported_languages:
        raise KeryxError(
            f"The model does not know the language `{language}`.",
            fix="Correct `transcription.language`.",
        )
    # Without the two options, Whisper invents words for silence and repeats itself.
    segments, _ = whisper.transcribe(
        audio, language=language or None, vad_filter=True, condition_on_previous_text=False
    )
    text = "".join(segment.text for segment in segments)
    return json.dumps({"text": text, "cut": len(samples) > limit * 2}).encode()


def speak(text: bytes, voice: str) -> bytes:
    # Piper is under the GPL, so it is run as a program and never imported.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "piper", "--model", str(_voice(voice))]
    command += ["--sentence-silence", "0.2", "--output-file", "-"]
    done = subprocess.run(command, input=text, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise KeryxError(f"Piper could not say it ({cause}).", fix="Check `speech.voice`.")
    return encode(done.stdout)


def encode(data: bytes) -> bytes:
    result, samples = io.BytesIO(), 0
    with av.open(result, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=_OPUS_RATE, layout="mono")
        stream.bit_rate = _OPUS_BITS
        for frame in _decoded(data, _OPUS_RATE):
            frame.pts, samples = samples, samples + frame.samples
            if samples > _LONGEST_ENCODED_MINUTES * 60 * _OPUS_RATE:
                raise KeryxError("It is over two hours long.", fix="Send it in parts.")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return result.getvalue()


def _decoded(data: bytes, rate: int) -> Iterator[av.AudioFrame]:
    resampler, heard = av.AudioResampler("s16", "mono", rate), False
    options = {"format_whitelist": _FORMATS}
    try:
        with av.open(io.BytesIO(data), "r", options=options, metadata_errors="ignore") as container:
            for frame in container.decode(audio=0) if container.streams.audio else ():
                heard = True
                yield from resampler.resample(frame)
            yield from resampler.resample(None)
    except (av.FFmpegError, ValueError) as error:
        raise KeryxError(
            "It is damaged, or not a recording that I know.", fix="Send it again."
        ) from error
    if not heard:
        raise KeryxError("It has no sound.")


if __name__ == "__main__":
    work({"transcribe": transcribe, "speak": speak, "encode": encode})
