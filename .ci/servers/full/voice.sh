# The smallest Whisper and a Piper voice, fetched as a first voice note would fetch them.
after_packages_voice() {
    export KERYX_TESTS_VOICE_MODELS=${XDG_CACHE_HOME:-$HOME/.cache}/keryx-ci/voice-models
    HF_HUB_CACHE=$KERYX_TESTS_VOICE_MODELS .venv/bin/python -c '
from agent_core.media.speech_models import load_whisper, voice_file
load_whisper("tiny")
voice_file("en_US-ljspeech-medium")'
}
