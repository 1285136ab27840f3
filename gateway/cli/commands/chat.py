"""Chat in the terminal, or ask one thing with -q."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from agent_core.models.providers import default_model
from agent_core.policy import parse_rule
from config.errors import KeryxError
from config.general import General
from config.logs import start_logging
from config.plugins import lazy
from config.settings import Config
from config.text import well_formed
from connectors.envelope import Session
from connectors.terminal.seats import seat_for_chat, seat_for_one_turn
from gateway.console.output import read_piped
from gateway.terminal.hosts import daemon_listens
from gateway.terminal.one_turn import one_turn
from gateway.terminal.uploads import Upload

_RETRY_SECONDS = 5  # Somebody is waiting, and can mend what is wrong.
_choose_model = lazy("gateway.terminal.first_run:choose_model")
_conversation = lazy("gateway.terminal.conversation:Conversation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-q", "--query", metavar="TEXT", help="run one unattended turn; `-` reads it from stdin"
    )
    parser.add_argument(
        "-c",
        "--continue",
        dest="current",
        action="store_true",
        help="with -q: use the current conversation, not a side one",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="RULE",
        help="grant a tool's name, `command:df -h` or `host:example.org`; repeatable",
    )
    parser.add_argument(
        "--attach", action="append", default=[], type=Path, metavar="FILE", help="repeatable"
    )


async def run(args: argparse.Namespace, config: Config) -> int:
    start_logging(config, console=None)  # Whatever matters arrives as a reply.
    uploads = [Upload.of(path) for path in args.attach]
    session = _session(args, config)  # A wrong flag is reported before any download.
    if args.query is None and sys.stdin and sys.stdin.isatty():
        config = await _with_a_model(config)
        with seat_for_chat(config.home) as seat:
            await _conversation(config, seat, session, uploads).run()
        return 0
    text = args.query
    if text in (None, "-"):
        text = read_piped("Save it as a file, and name that in your message.")
    if not text.strip() and not uploads:
        raise KeryxError(
            "There is nothing to ask.", fix='Run `keryx` in a terminal, or `keryx chat -q "TEXT"`.'
        )
    config = await _with_a_model(config)
    with seat_for_one_turn(config.home) as seat:
        side = None if args.current or args.query is None else seat.address.chat
        session = replace(session, side=side, unattended=True)
        return await one_turn(config, seat, session, well_formed(text), uploads)


async def _with_a_model(config: Config) -> Config:
    if config.read(General).model or default_model(config) or await daemon_listens(config.home):
        return config
    chosen: Config = await _choose_model(config)
    return chosen


def _session(args: argparse.Namespace, config: Config) -> Session:
    grants = tuple(map(parse_rule, args.allow))
    chosen = "model_patience_seconds" in config.found(General)
    retry_seconds = config.read(General).model_patience_seconds if chosen else _RETRY_SECONDS
    return Session(str(Path.cwd()), grants=grants, model=args.model, patience=retry_seconds)
