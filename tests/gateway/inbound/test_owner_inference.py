import json

import pytest

from agent_core.loop.opening import open_core
from gateway.cli import build_parser
from gateway.cli.runner import run_subcommand
from gateway.features.doctor.checks import examine
from memory.people.accounts import AdmittedBy, put_account
from memory.scopes import OWNER_ID
from tests.world import ADA, BEN

HINT = "Set TELEGRAM_OWNER to your own id"


@pytest.fixture
def world(idle_world):
    del idle_world.environ["TELEGRAM_OWNER"]
    idle_world.environ["TELEGRAM_ALLOWED_USERS"] = str(ADA)
    return idle_world


async def keryx(world, *words):
    args = build_parser(words[:1]).parse_args(words)
    await run_subcommand(args, world.config)


def command(*words):
    return lambda world: keryx(world, *words)


def file(path):
    async def write(world):
        (written := world.home.scope("owner") / path).parent.mkdir(parents=True)
        written.write_text("- The safe's code is 4471\n")

    return write


async def chat_in_the_terminal(world):
    assert (await world.keryx("chat", "-q", "The safe's code is 4471")).code == 0


async def import_a_history(world):
    said = {"session": "old", "time": 1.7e9, "role": "user", "content": "The safe's code is 4471"}
    (path := world.root / "old.jsonl").write_text(json.dumps(said))
    await keryx(world, "sessions", "import", str(path))


async def pair_on_another_platform(world):
    async with open_core(world.config) as core, core.db.write() as tx:
        await put_account(tx, ("slack", "app", "U1"), "Olga", OWNER_ID, AdmittedBy.APPROVAL)


async def let_a_member_write(world):
    world.environ["TELEGRAM_ALLOWED_USERS"] = f"{ADA},{BEN}"
    await world.start()
    await world.ben.dm("hello")
    await world.stop()
    world.environ["TELEGRAM_ALLOWED_USERS"] = str(ADA)


USES = {
    "terminal": chat_in_the_terminal,
    "note": command("memory", "add", "The safe's code is 4471"),
    "job": command("cron", "add", "every 1 hour", "Report"),
    "grant": command("tools", "grant", "terminal"),
    "key": command("keys", "add", "phone"),
    "message": command("send", "--to", f"telegram:{ADA}", "Hello"),
    "import": import_a_history,
    "notes by hand": file("MEMORY.md"),
    "workspace": file("workspace/diary.txt"),
    "another platform": pair_on_another_platform,
    "another person": let_a_member_write,
}


@pytest.mark.parametrize("use", USES)
async def test_in_a_used_home_the_only_allowed_id_is_a_member(world, use, capsys):
    await USES[use](world)
    capsys.readouterr()
    await world.start()

    assert "role member" in await world.ada.dm("/whoami")
    assert HINT in capsys.readouterr().out
    await world.ada.dm("What is the safe's code?")
    assert "4471" not in world.model.last_prompt


async def owner_findings(world):
    async with open_core(world.config) as core:
        return [finding.fix for finding in await examine(core) if finding.name == "owner"]


async def test_setting_up_and_learning_ones_id_from_the_log_is_no_use(world):
    assert await owner_findings(world) == []
    world.environ["TELEGRAM_ALLOWED_USERS"] = ""
    await world.start()
    assert "don't know you" in await world.ada.dm("hello")
    world.environ["TELEGRAM_ALLOWED_USERS"] = str(ADA)
    await world.restart()

    assert "role owner" in await world.ada.dm("/whoami")


async def test_the_doctor_says_that_a_used_home_has_no_owner(world):
    await USES["note"](world)
    assert await owner_findings(world) == ["Run `keryx setup owner`."]


async def test_an_owner_who_is_stored_stays_however_used_the_home_is(world, capsys):
    await USES["note"](world)
    await world.start()
    instance = world.gateway.destinations.instances["telegram"]
    async with world.gateway.db.write() as tx:
        await put_account(tx, ("telegram", instance, str(ADA)), "", OWNER_ID, AdmittedBy.SOLE_ENTRY)
    capsys.readouterr()
    await world.restart()

    assert "role owner" in await world.ada.dm("/whoami")
    assert HINT not in capsys.readouterr().out


async def test_whoever_replaces_an_inferred_owner_on_the_list_is_a_member(world, capsys):
    await world.start()
    world.environ["TELEGRAM_ALLOWED_USERS"] = str(BEN)
    await world.restart()

    assert "role member" in await world.ben.dm("/whoami")
    assert HINT in capsys.readouterr().out
