"""What a call used, about, where its server does not say."""

from agent_core.models.contract import Request
from memory.journal.entries import Answer, Usage

_BYTES_PER_TOKEN = 3.5


def estimated_usage(request: Request, answer: Answer) -> Usage:
    asked = [request.system, *(tool.description + tool.parameters for tool in request.tools)]
    for item in request.items:
        asked += _texts(item) if isinstance(item, Answer) else [item.text]
    return Usage(_tokens(asked), _tokens([*_texts(answer), answer.reasoning]))


def _texts(answer: Answer) -> list[str]:
    return [answer.text, *(call.arguments for call in answer.calls)]


def _tokens(texts: list[str]) -> int:
    return int(sum(len(text.encode(errors="replace")) for text in texts) / _BYTES_PER_TOKEN)
