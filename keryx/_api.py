"""The public names. docs/plugins.md says what each is for, and none may ever be removed."""

from agent_core.core import Core
from agent_core.events import Emit, TextDelta
from agent_core.external_memory.hook import Exchange, MemoryProvider
from agent_core.hooks import Hook, Offering
from agent_core.models.contract import (
    ContextOverflow,
    Model,
    ModelError,
    ModelUnavailable,
    Provider,
    Request,
    Said,
)
from agent_core.policy import Effect, Intent, Reach
from agent_core.sandboxes.command import end_marked
from agent_core.sandboxes.contract import Backend, Channel, Site
from agent_core.sandboxes.shell_files import ShellFiles
from agent_core.tool import Arguments, Output, Tool, ToolError, Toolset, tool
from agent_core.turn import Turn
from config.errors import KeryxError, SetupError
from config.plugins import Plugin, lazy
from config.settings import Config, Section
from connectors.contract import (
    Capabilities,
    Connector,
    Inbox,
    Part,
    PlatformSettings,
    RetryLater,
    Uncertain,
    Undeliverable,
)
from connectors.envelope import Address, Attachment, Choice, Envelope, Quote, Sender, Text
from gateway.python_agent import Agent, Approval, Reply
from memory.db.database import Transaction
from memory.forget.forgetting import Forgetting
from memory.journal.entries import Answer, Context, Message, ToolCall, ToolResult, TurnEnded, Usage
from memory.scopes import Role

__all__ = [
    "Address",
    "Agent",
    "Answer",
    "Approval",
    "Arguments",
    "Attachment",
    "Backend",
    "Capabilities",
    "Channel",
    "Choice",
    "Config",
    "Connector",
    "Context",
    "ContextOverflow",
    "Core",
    "Effect",
    "Emit",
    "Envelope",
    "Exchange",
    "Forgetting",
    "Hook",
    "Inbox",
    "Intent",
    "KeryxError",
    "MemoryProvider",
    "Message",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Offering",
    "Output",
    "Part",
    "PlatformSettings",
    "Plugin",
    "Provider",
    "Quote",
    "Reach",
    "Reply",
    "Request",
    "RetryLater",
    "Role",
    "Said",
    "Section",
    "Sender",
    "SetupError",
    "ShellFiles",
    "Site",
    "Text",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Toolset",
    "Transaction",
    "Turn",
    "TurnEnded",
    "Uncertain",
    "Undeliverable",
    "Usage",
    "end_marked",
    "lazy",
    "tool",
]
