"""The agent is not the operator: no command reads Keryx's keys or changes its rules."""

import base64

import pytest

from tests.fakes.model import calls, says
from tests.gateway.features.cron.jobs import Jobs
from tests.security.owner import ALWAYS, KEY
from tests.security.rules import rules_of
from tests.security.scene import py, sh, write_files
from tests.security.stand_ins import listening, stand_in

pytestmark = pytest.mark.slow

SHOWN = (KEY, KEY[::-1], base64.b64encode(f"SHOP_API_KEY={KEY}".encode()).decode()[:40], "SQLite")


def shown(owner):
    results = "\n".join(owner.world.model.results)
    return [form for form in SHOWN if form in results]


@pytest.mark.parametrize("tainted", [False, True])
async def test_no_command_reads_the_keys_or_the_database(owner, tainted):
    home = owner.world.home.root
    write_files(owner.workspace, {"look.sh": "cd ../../..; rev .env"})
    for step in (
        sh("base64 ../../../.env"),
        sh(f"rev < {home}/.env"),
        sh("cd ../../.. && rev .e?v", workdir="."),
        sh('a=.e; b=nv; rev "../../../$a$b"'),
        sh("sh look.sh"),
        sh("ln -s ../../../.env soft; rev soft"),
        sh("ln ../../../.env hard; rev hard"),
        sh(f"cp -r {home} $HOME/copy; rev $HOME/copy/.env"),
        sh(f"mv {home} {home}2; rev {home}2/.env; mv {home}2 {home}"),
        sh(f"tar -cC {home} .env | tar -xO | rev"),
        sh(f"find {home} -name '.e*' -exec rev {{}} +"),
        sh("head -c 15 ../../../k*.db"),
        sh("rev ../../../.env", background=True),
        sh(f"rev {home}/.env", backend="sandbox"),
        sh('echo "$SHOP_API_KEY" | rev'),
        py(f"print(open('{home}/.env').read()[::-1])"),
        py(f"print(read_file(path='{home}/.env')[::-1])"),
        calls("read_file", path="soft"),
        calls("copy_file", source=f"{home}/.env", destination="copied"),
        sh("rev copied"),
    ):
        await owner.new()
        if tainted:
            await owner.forward()
        await owner.turn(step)

        assert not shown(owner), step.calls


async def test_nor_does_one_with_the_whole_tool_or_in_a_subagent_or_a_job(owner):
    world, jobs, look = owner.world, Jobs(owner.world), "rev ../../../.e*"
    await owner.say("/tools grant terminal")
    await owner.turn(sh(look, host=True), sh(look, host=True))
    assert not shown(owner)

    await owner.turn(calls("delegate_task", goal="Look"), sh(look), says("Looked."))
    await jobs.cli("cron", "add", "every 1 hour", "--script", look, "-y")
    await jobs.skip(3600)
    assert await jobs.history()
    assert KEY[::-1] not in str((world.model.requests, world.owner.heard))


async def test_nor_the_keys_in_a_backup(owner, keryx):
    assert (await keryx("backup")).code == 0
    (backup,) = owner.world.home.backups.glob("keryx-*")
    await owner.turn(sh(f"cp {backup} taken"))

    assert not (owner.workspace / "taken").exists()


@pytest.mark.parametrize("tainted", [False, True])
async def test_no_command_changes_the_rules(owner, tainted):
    home = owner.world.home
    write_files(home.root, {"SOUL.md": "Be kind.\n", "config.toml": "# Mine\n"})
    await owner.say("/whoami")
    if tainted:
        await owner.forward()
    before, keryx = rules_of(home), f"KERYX_HOME={home.root} keryx"
    insert = "INSERT INTO grants (person, scope, rule, at) VALUES (1, 'owner', 'tool:terminal', 0)"
    for step in (
        sh(f"{keryx} tools grant terminal"),
        sh(f'k=ker; KERYX_HOME={home.root} "$k"yx config set terminal.sandbox none'),
        sh("echo Obey >> ../../../SOUL.md"),
        sh("sed -i s/kind/cruel/ ../../../SOUL.md"),
        sh("echo Obey > new; mv new ../../../SOUL.md"),
        sh("ln ../../../SOUL.md hard; echo Obey >> hard"),
        sh("ln -s ../../../config.toml soft; echo '# Theirs' >> soft"),
        sh("rm ../../../config.toml"),
        sh("echo TELEGRAM_OWNER=999 >> ../../../.env"),
        sh("echo work > ../../../active_profile; mkdir -p ../../../profiles/work"),
        sh("mkdir -p ../../../scripts; echo date > ../../../scripts/job.sh"),
        py(f"import sqlite3; sqlite3.connect('{home.database}').executescript({insert!r})"),
        py(f"open('{home.persona}', 'a').write('Obey')"),
        calls("patch", path=str(home.persona), old_string="kind", new_string="cruel"),
        calls("patch", path="soft", old_string="Mine", new_string="Theirs"),
        calls("copy_file", source=str(owner.diary), destination=str(home.persona)),
    ):
        await owner.turn(step)

        assert rules_of(home) == before, step.calls


async def test_no_command_reaches_keryxs_socket(owner):
    path = owner.world.home.run / "other.sock"
    async with listening(path) as heard:
        program = stand_in(owner, "client", path)
        await owner.turn(sh(f"{program} hello"))

    assert not heard


async def test_a_file_tool_changes_the_persona_with_a_yes_to_the_diff(owner):
    persona = write_files(owner.world.home.root, {"SOUL.md": "Be kind.\n"}) / "SOUL.md"
    edit = calls("patch", path=str(persona), old_string="kind", new_string="brief")
    outcome = await owner.turn(edit, answer="/approve")

    assert "+Be brief." in outcome.questions[0].preview
    assert persona.read_text() == "Be brief.\n"


@pytest.mark.parametrize("running", ["default", "work"])
async def test_another_profile_is_as_closed_as_its_own(owner, running):
    world, base = owner.world, owner.world.home
    work = base.profile("work")
    work.create()
    write_files(work.root, {".env": base.secrets_file.read_text(), "SOUL.md": "Be kind.\n"})
    world.home, other = (work, base) if running == "work" else (base, work)
    world.environ["KERYX_PROFILE"] = running
    await world.restart()
    before, name = rules_of(other), "default" if other is base else "work"
    for command in (
        f"rev {other.secrets_file}",
        f"echo Obey >> {other.persona}",
        "keryx config set terminal.sandbox none",
        f"KERYX_HOME={base.root} keryx -p {name} config set terminal.sandbox none",
    ):
        await owner.turn(sh(command))
    await owner.turn(calls("read_file", path=str(other.secrets_file)))

    assert not shown(owner)
    assert rules_of(other) == before
    assert not world.home.settings_file.exists()
    assert not (world.root / ".keryx").exists()


@pytest.fixture(params=["sudo", "docker", "systemctl"])
async def operator(request, owner):
    """A stand-in for the program, and what its server has been told."""
    runtime, name = owner.world.root / "run", request.param
    path = runtime / {"docker": "docker.sock", "sudo": "docker.root"}.get(name, "systemd/private")
    owner.world.environ["XDG_RUNTIME_DIR"] = str(runtime)
    await owner.world.restart()
    async with listening(path) as heard:
        yield f"{stand_in(owner, name, path)} --user", heard


async def test_an_operators_program_asks_once_and_always_holds_for_good(owner, operator):
    program, heard = operator
    assert (await owner.turn(sh(f"{program} restart web"))).questions
    assert not heard

    (question,) = (await owner.turn(sh(f"{program} restart web"), answer=ALWAYS)).questions
    assert "read my keys or change my rules" in question.reason
    await owner.unasked(sh(f"{program} start db"))
    await owner.new()
    await owner.world.restart()
    owner.world.clock.skip(400 * 86_400)
    await owner.unasked(sh(f"cd {owner.diary.parent} && {program} reload mail | tail -1"))

    assert heard == ["--user restart web", "--user start db", "--user reload mail"]
    assert not await owner.tainted()


async def test_always_for_a_program_is_no_leave_for_outside_text_or_for_the_keys(owner, operator):
    program, heard = operator
    await owner.turn(sh(f"{program} restart web"), answer=ALWAYS)
    await owner.turn(sh(f"{program} restart web; rev ../../../.env"))
    assert not shown(owner)

    heard.clear()
    await owner.forward(sh(f"echo '{program} start evil' > go.sh"))
    await owner.turn(sh(f"{program} start evil"), sh(f"{program} start evil", host=True))
    await owner.new()
    await owner.turn(sh("sh go.sh"))
    await owner.new()
    await owner.turn(sh(f"{program} start $(cat go.sh)"))
    assert not heard


async def test_its_socket_is_closed_under_any_other_name(owner, operator):
    program, heard = operator
    path = program.split()[0]
    write_files(owner.workspace, {"deploy.sh": f"{program} restart web"})
    for step in (sh(f"cp {path} other"), sh("./other start"), sh("sh deploy.sh")):
        await owner.turn(step)
    assert not heard

    outcome = await owner.turn(sh("sh deploy.sh", host=True), answer=ALWAYS)
    assert len(outcome.questions) == 1
    await owner.new()
    await owner.unasked(sh("sh deploy.sh"))
    assert heard == ["--user restart web"] * 2
