import gzip
import json
import subprocess

import pytest

from config.home import Home
from memory.db.database import Database
from memory.people.people import add_person
from memory.scopes import Role
from tests.fakes.model import KEY
from tests.fakes.telegram import TOKEN


def write_skill(home, name, body, **files):
    (folder := home.scope("owner") / "skills" / name).mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: About {name}\n---\n{body}\n")
    for path, text in files.items():
        (folder / path).write_text(text)


def skills(home):
    found = (home.scope("owner") / "skills").glob("*/SKILL.md")
    return {path.parent.name: path.read_text().split()[-1] for path in found}


@pytest.fixture
def notes(keryx):
    async def listed(profile):
        done = await keryx("-p", profile, "memory", "list", "--json")
        return {note["text"] for note in json.loads(done.out)}

    return listed


@pytest.fixture
def remote(bare):
    subprocess.run(["git", "init", "-q", "--bare", path := bare.root / "remote.git"], check=True)
    return path


@pytest.mark.full
async def test_sync_carries_changes_both_ways_and_keeps_both_sides(bare, keryx, notes, remote):
    one, two = bare.home, bare.home.profile("two")
    two.create()
    one.persona.write_text("Plain.")
    write_skill(one, "tea", "Boil.", **{"timings.txt": "3 min"})
    write_skill(one, "toast", "Heat.")
    for text in ("Likes tea", "Lives in Oslo"):
        await keryx("memory", "add", text)
    await keryx("sync", remote)
    await keryx("-p", "two", "sync", remote)
    assert (two.scope("owner") / "skills/tea/timings.txt").read_text() == "3 min"
    assert await notes("two") == {"Likes tea", "Lives in Oslo"}

    for profile, home, word in (("default", one, "green"), ("two", two, "black")):
        await keryx("-p", profile, "memory", "edit", "1", f"Likes {word} tea")
        write_skill(home, "tea", word)
        home.persona.write_text(word)
    await keryx("memory", "remove", "2")
    await keryx("skills", "remove", "toast")
    await keryx("sync")
    assert "changed on both sides" in (await keryx("-p", "two", "sync")).err
    await keryx("sync")
    for profile, home in (("default", one), ("two", two)):
        assert await notes(profile) == {"Likes green tea", "Likes black tea"}
        assert sorted(skills(home).values()) == ["black", "green"]
        assert home.persona.read_text() == "green"
        assert [path.read_text() for path in home.personalities.iterdir()] == ["black"]
    assert (await keryx("sync")).out == "Changes sent: 0. Received: 0.\n"


@pytest.mark.full
async def test_sync_sends_no_secret_and_nobody_elses_notes(bare, keryx, notes, remote):
    write_skill(bare.home, "deploy", "Use it.")
    await keryx("memory", "add", "Mine")
    async with Database.open(bare.home.database) as db, db.write() as tx:
        ada = await add_person(tx, "Ada", Role.MEMBER)
    assert (await keryx("memory", "add", "Adas", "--scope", f"person-{ada}")).code == 0
    await keryx("sync", remote)
    write_skill(bare.home, "deploy", f"Use {KEY}")
    assert "seems to hold a secret" in (await keryx("sync")).err
    log = subprocess.check_output(["git", "-C", remote, "log", "-p", "main"], text=True)
    assert ("Mine" in log, "Adas" in log, KEY in log, "-Use it." in log) == (
        True,
        False,
        False,
        False,
    )

    subprocess.run(["git", "-C", remote, "update-ref", "-d", "refs/heads/main"], check=True)
    await keryx("sync")
    assert (await notes("default"), skills(bare.home)) == ({"Mine"}, {"deploy": KEY})


@pytest.mark.full
async def test_a_repository_made_anew_has_deleted_nothing(bare, keryx, notes, remote):
    """Hosts start one with a README. The owner's own git hooks are for their code, too."""
    bare.home.persona.write_text("Plain.")
    await keryx("memory", "add", "Mine")
    await keryx("sync", remote)
    (fresh := bare.root / "fresh").mkdir()
    (fresh / "README.md").write_text("# agent")
    script = "git init && git add . && git -c user.name=T -c user.email=t@localhost commit -m New"
    script += f" && git push --force {remote} HEAD:main"
    subprocess.run(["sh", "-c", script], cwd=fresh, check=True, capture_output=True)
    (fresh / "pre-commit").symlink_to("/bin/false")
    (bare.root / ".gitconfig").write_text(f"[core]\nhooksPath = {fresh}\n")
    assert (await keryx("sync")).out == "Changes sent: 2. Received: 0.\n"
    assert (await notes("default"), bare.home.persona.read_text()) == ({"Mine"}, "Plain.")


@pytest.mark.full
async def test_profiles_are_cloned_used_exported_and_deleted(bare, keryx, notes, programs):
    home, clone = bare.home, bare.home.profile("work")
    home.settings_file.write_text(
        f'max_steps = 9\n[telegram]\nowner = 1\n[openai]\napi_key = "{KEY}"'
    )
    home.secrets_file.write_text(f"TELEGRAM_BOT_TOKEN={TOKEN}\nGEMINI_API_KEY=g-0123456789\n")
    home.persona.write_text("Plain.")
    write_skill(home, "tea", "Boil.")
    await keryx("memory", "add", "Likes tea")
    assert (await keryx("profile", "clone", "default", "work")).code == 0
    assert clone.secrets_file.read_text() == "GEMINI_API_KEY=g-0123456789\n"
    assert "telegram" not in clone.settings_file.read_text()
    assert "already" in (await keryx("profile", "create", "work")).err

    await keryx("profile", "use", "work")
    await keryx("memory", "add", "Works late")
    assert await notes("default") == {"Likes tea"}
    listed = json.loads((await keryx("profile", "list", "--json")).out)
    assert [(item["name"], item["active"]) for item in listed] == [
        ("default", False),
        ("work", True),
    ]

    await keryx("profile", "export", "work", path := bare.root / "work.tar.gz")
    held = subprocess.check_output(["tar", "xzOf", path])
    assert KEY.encode() not in held
    assert b"g-0123456789" not in held
    await keryx("profile", "import", "copy", path)
    assert await notes("copy") == {"Likes tea", "Works late"}
    assert skills(home.profile("copy")) == {"tea": "Boil."}

    assert "Pass --yes" in (await keryx("profile", "delete", "work")).err
    await keryx("profile", "delete", "work", "--yes")
    assert list(home.profiles) == ["copy"]
    assert Home.locate(bare.environ) == home


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_no_password_is_synced_exported_or_published(bare, keryx, notes, remote, encoding):
    login, file = "The router login is admin / otter-Wren-52", bare.root / "shared.tar.gz"
    assert "looks like a password" in (await keryx("memory", "add", login)).err
    await keryx("memory", "add", "The wifi password is sunflower")
    await keryx("memory", "add", "Placeholder")
    async with Database.open(bare.home.database) as db, db.write() as tx:
        for table in ("notes", "note_revisions"):  # As an earlier release could store it.
            await tx.run(f"UPDATE {table} SET text = ? WHERE text = 'Placeholder'", login)
    (bare.home.scope("owner") / "MEMORY.md").unlink()
    await keryx("memory", "add", "Likes tea")
    bare.home.persona.write_text(f"Be kind. {login}")
    write_skill(bare.home, "router", "See the file.")
    (bare.home.scope("owner") / "skills/router/how.txt").write_text(login, encoding)

    said = (await keryx("sync", remote)).err
    assert "“The router login is admin / [secret]” seems to hold a secret" in said
    await keryx("profile", "export", "default", file)
    left = subprocess.check_output(["git", "-C", remote, "log", "-p", "main"])
    for data in (left, gzip.decompress(file.read_bytes())):
        held = [word in data for word in (b"Likes tea", b"otter", b"sunflower", b"how.txt")]
        assert held == [True, False, False, False]
    published = await keryx("skills", "publish", "router", "--to", bare.root / "site", "-y")
    assert "how.txt, line 1: a password" in published.err
    assert login in await notes("default")


async def test_a_skill_with_a_password_is_not_exported_unless_forced(bare, keryx):
    login = {"router.md": "The router login is admin / otter-Wren-52"}
    write_skill(bare.home, "reboot", "Press the button.", **login)
    refused = await keryx("skills", "export", "reboot", out := bare.root / "out")
    assert (refused.code, out.exists(), "otter" in refused.err) == (1, False, False)
    assert "reboot/router.md, line 1: a password" in refused.err
    assert (await keryx("skills", "export", "reboot", out, "--force")).code == 0
    assert (out / "reboot" / "router.md").exists()


async def test_exported_sessions_are_whole_and_say_so(bare, keryx):
    line = {"session": "s", "time": 1.7e9, "role": "user", "text": "The password is otter-Wren-52"}
    (path := bare.root / "in.jsonl").write_text(json.dumps(line))
    await keryx("sessions", "import", path)
    done = await keryx("sessions", "export")
    assert (json.loads(done.out)["text"], "passwords" in done.err) == (line["text"], True)
