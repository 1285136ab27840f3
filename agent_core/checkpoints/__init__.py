"""Checkpoints: what a turn does to files is recorded, so that it can be shown and put back."""

from agent_core.checkpoints.hook import Checkpointing
from agent_core.checkpoints.settings import CheckpointSettings
from agent_core.core import Core
from agent_core.hooks import Hook
from config.plugins import Plugin

PLUGIN: Plugin[Core, Hook] = Plugin(
    "Checkpoints of the files that a turn changes", Checkpointing, (CheckpointSettings,)
)
