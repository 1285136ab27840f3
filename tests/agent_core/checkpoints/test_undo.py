"""What /undo puts back, and what it says."""

import os
import re

import pytest

from tests.agent_core.checkpoints.trees import sh, tree, turn
from tests.fakes.model import calls

pytestmark = pytest.mark.slow


def work_tree(folder):
    return {name: state for name, state in tree(folder).items() if not name.startswith(".git/")}


async def test_each_way_to_lose_an_only_copy_is_undone(world, repository):
    before = work_tree(repository)
    for command in (
        *("rm f", "echo x > f", "mv g f", "cp g f", "sed -i d f", "git checkout -- f"),
        *("git restore f", "git checkout -f", "git reset --hard", "git clean -fdx", "git stash"),
        *("truncate -s 0 f", "find . -name f -delete", "ls | xargs rm", "ln -sf g f"),
        "python3 -c \"open(chr(102), 'w')\"",
    ):
        await turn(world, f"cd {repository} && {command}")
        assert work_tree(repository) != before, command
        reply = await world.owner.dm("/undo")
        assert work_tree(repository) == before, command
        assert "Put back: " in reply


async def test_file_tools_and_scripts_are_undone(world, project):
    before, f = tree(project), str(project / "f")
    for step in (
        calls("write_file", path=f, content="new"),
        calls("write_file", path=str(project / "a/b/c.txt"), content="new"),
        calls("execute_code", code=f"import os; os.remove({f!r})"),
        calls("execute_code", code=f"write_file(path={str(project / 'h')!r}, content='x')"),
    ):
        await turn(world, calls("read_file", path=f), step)
        assert tree(project) != before
        await world.owner.dm("/undo")
        assert tree(project) == before


async def test_every_kind_of_file_comes_back(world, project):
    sh(project, "mkdir -p empty a/b; ln -s f link; ln -s nowhere dangling; ln -s a folder-link")
    sh(project, "chmod 750 a; chmod 444 g; touch nothing; chmod 755 f; mkfifo pipe")
    (project / "a/b/binary").write_bytes(os.urandom(2_500_000))
    for name in (b"-rf", b"two\nlines", b"caf\xe9", "é 🙂".encode(), b"`*`", b"x" * 255):
        (project / os.fsdecode(name)).write_bytes(name)
    os.utime(project / "g", (1e9, 1e9))
    before = tree(project)

    await turn(world, f"find {project} -mindepth 1 ! -name pipe -delete")
    assert "caf\\xe9" in await world.owner.dm("/diff")
    await world.owner.dm("/undo")

    assert tree(project) == before
    assert (project / "g").stat().st_mtime == 1e9


async def test_modes_and_kinds_that_changed_go_back(world, project):
    sh(project, "mkdir d; echo inner >d/inner")
    before = tree(project)
    await turn(world, f"cd {project}; chmod 600 g; rm -r f d; mkdir -p f/x; echo >f/x/y; echo >d")
    await world.owner.dm("/undo")
    assert tree(project) == before


async def test_what_was_made_unreadable_or_read_only_comes_back(world, project):
    sh(project, "mkdir d fixed; echo a >d/a; echo b >d/b; echo c >fixed/c; chmod 555 fixed")
    before = tree(project)
    for command in (
        "chmod 0 f",
        "rm d/a; chmod 0 d",
        "chmod -R 400 .",
        "chmod 755 fixed; rm fixed/c; chmod 555 fixed",
        "mkdir new; echo >new/a; chmod 555 new",
    ):
        await turn(world, f"cd {project}; {command}; cd ..")
        assert "Not put back" not in await world.owner.dm("/undo"), command
        assert tree(project) == before, command


async def test_the_folder_itself_comes_back(world, project):
    before = tree(project)
    await turn(world, f"mv {project} {project}-moved")
    await world.owner.dm("/undo")
    assert tree(project) == before
    assert not project.with_name("project-moved").exists()


async def test_undo_goes_back_a_turn_at_a_time_or_several_also_after_a_restart(world, project):
    for word in ("one", "two", "three", "four"):
        await turn(world, f"echo {word} > {project}/f")
    await world.restart()

    await world.owner.dm("/undo")
    assert (project / "f").read_text() == "three\n"
    assert "only 3 turns" in await world.owner.dm("/undo 4")
    assert "the last 2 exchanges" in await world.owner.dm("/undo 2")
    assert (project / "f").read_text() == "one\n"
    await world.owner.dm("Hello")
    assert world.model.last_prompt.count("Go ahead") == 1


async def test_a_turn_that_changed_nothing_is_undone_alone(world, project):
    await turn(world, f"rm {project}/f")
    await world.owner.dm("Thanks")
    assert await world.owner.dm("/undo") == "I took back the last exchange."
    assert not (project / "f").exists()


@pytest.mark.parametrize("typed", ["0", "-1", "101", "two", "c", "1 2", "٣", "9" * 30])
async def test_what_names_no_turn_changes_nothing(world, project, typed):
    await turn(world, f"rm {project}/f")
    assert "names no turn" in await world.owner.dm(f"/undo {typed}")
    assert not (project / "f").exists()


async def test_edits_that_others_made_since_are_kept_and_named(world, project):
    await turn(world, f"cd {project}; echo agent >f; echo agent >g; mkdir new; echo >new/a")
    sh(project, "echo mine >>f; echo mine >new/b; echo mine >other")

    reply = await world.owner.dm("/undo")

    assert (project / "f").read_text() == "agent\nmine\n"
    assert (project / "g").read_text() == "another\n"
    assert sorted(tree(project)) == ["f", "g", "new", "new/b", "other"]
    assert f"Not put back (changed since by someone else): {project}/f." in reply
    assert f"(a folder that holds other files): {project}/new." in reply

    await world.owner.dm(re.search(r"/undo c\d+ force", reply)[0])
    assert (project / "f").read_text() == "the only copy\n"


async def test_an_edit_between_two_turns_survives_undoing_both(world, project):
    await turn(world, f"echo one >> {project}/f")
    sh(project, "echo mine >>f")
    await turn(world, f"echo two >> {project}/f")
    assert "changed since" in await world.owner.dm("/undo 2")
    assert (project / "f").read_text() == "the only copy\none\nmine\n"


async def test_an_undo_can_be_undone(world, project):
    await turn(world, f"cd {project}; echo work >f; rm g; mkdir -p a/b; echo work >a/b/c")
    sh(project, "echo mine >>f")
    after = tree(project)
    reply = await world.owner.dm("/undo force")
    assert sorted(tree(project)) == ["f", "g"]
    await world.owner.dm(re.search(r"(/undo c\d+) reverses", reply)[1])
    assert tree(project) == after


async def test_an_earlier_conversations_changes_are_listed_and_undone_by_name(world, project):
    await turn(world, f"rm {project}/f")
    await turn(world, f"rm {project}/g")
    await world.owner.dm("/new")

    assert "/diff list" in await world.owner.dm("/undo")
    assert re.search(r"c2, .*/g\n.*c1, .*/f", await world.owner.dm("/diff list"))
    assert "-the only copy" in await world.owner.dm("/diff c1")
    await world.owner.dm("/undo c1")

    assert sorted(tree(project)) == ["f"]
    assert "no checkpoint c9" in await world.owner.dm("/undo c9")


async def test_the_model_hears_that_an_earlier_turns_files_went_back(world, project):
    await turn(world, f"rm {project}/f")
    await world.owner.dm("Thanks")
    await world.owner.dm("/undo c1")
    await world.owner.dm("And now?")
    assert "undid some changes" in world.model.last_prompt
    assert "Thanks" in world.model.last_prompt


async def test_a_restore_never_writes_through_a_link(world, project, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    sh(project, "mkdir d e; echo mine >d/x; echo mine >e/x")
    sh(elsewhere, "echo theirs >x; echo theirs >y")
    before, theirs = tree(project), tree(elsewhere)
    swap = "rm -r d e f g; ln -s $OLDPWD/elsewhere d; ln -s $OLDPWD/elsewhere/x f"
    await turn(world, f"cd {tmp_path}/project; OLDPWD=..; {swap}; ln $OLDPWD/elsewhere/y g")
    (project / "e").symlink_to(elsewhere)

    reply = await world.owner.dm("/undo")

    assert tree(elsewhere) == theirs
    assert {k: v for k, v in tree(project).items() if k[0] != "e"} == {
        k: v for k, v in before.items() if k[0] != "e"
    }
    assert f"{project}/e/x" in reply.partition("Not put back")[2]


async def test_a_file_that_a_program_is_writing_is_left(world, project):
    with (project / "f").open("a"):
        await turn(world, f"echo line >> {project}/f")
        assert "open for writing" in await world.owner.dm("/undo")
    assert (project / "f").read_text() == "the only copy\nline\n"


async def test_diff_shows_lines_modes_and_binaries_and_changes_nothing(world, project):
    await turn(world, f"cd {project}; echo '```' >>f; chmod 700 g; head -c 9 /dev/zero >zeros")
    after = tree(project)
    reply = await world.owner.dm("/diff")
    assert " the only copy\n+```" in reply
    assert "to 700" in reply
    assert f"Made {project}/zeros (9 bytes, not shown)" in reply
    assert tree(project) == after


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_diff_reads_text_as_windows_saves_it(world, project, encoding):
    (project / "f").write_bytes(saved := "Café\r\nThé\r\n".encode(encoding))
    await turn(world, f"echo Café >{project}/f")
    assert "\n Café\n-Thé" in await world.owner.dm("/diff")
    await world.owner.dm("/undo")
    assert (project / "f").read_bytes() == saved


async def test_a_diff_that_is_too_large_is_cut_and_says_so(world, project):
    sh(project, "seq 50000 >a-slow; seq 200000 >b-big")
    await turn(world, f"cd {project}; sed -i '1~2s/$/x/' a-slow b-big; seq 9000 >c-long; rm f")
    reply = await world.owner.dm("/diff")
    assert all(words in reply for words in ("too much to compare", "not shown", "Cut", "1 more"))
    assert "and 5,001 more lines" in (await world.keryx("diff")).out


async def test_a_checkpoint_leaves_access_times_alone(world, project):
    if not hasattr(os, "O_NOATIME"):
        pytest.skip("Only Linux can read a file without touching it.")
    for path in (project, project / "g"):
        os.utime(path, (1e9, 2e9))
    await turn(world, f"cd {project}; echo x >f")
    assert [path.stat().st_atime for path in (project, project / "g")] == [1e9, 1e9]


async def test_a_commit_stays_and_git_is_not_touched(world, repository):
    await turn(world, f"cd {repository}; echo agent >g; git commit -qam second")
    history = tree(repository / ".git")
    reply = await world.owner.dm("/undo force")
    assert tree(repository / ".git") == history
    assert (repository / "g").read_text() == "another\n"
    assert "Git's commits, branches and index stay as they are" in reply


async def test_a_push_to_a_bare_repository_stays(world, repository):
    sh(repository, "git init -q --bare ../origin.git")
    await turn(world, f"cd {repository}; git push -q ../origin.git HEAD:refs/heads/work")
    await world.owner.dm("/undo")
    assert "first" in sh(repository, "git -C ../origin.git log work")


async def test_packing_a_repository_is_not_undone(world, repository):
    await turn(world, f"cd {repository}; git gc -q")
    packed = tree(repository / ".git/objects")
    await world.owner.dm("/undo")
    assert tree(repository / ".git/objects") == packed


async def test_a_wrecked_repository_comes_back_whole(world, repository):
    sh(repository, "git clone -q --bare . ../origin; git commit -qam unpushed")
    before = tree(repository)
    for command in (
        "rm -rf project",
        "rm -rf project/.git",
        "rm -rf project/.git/objects/*",
        "rm -rf project/.git; git init -q project",
        "rm -rf project; git clone -q --no-local origin project",
        "echo hook > project/.git/hooks/pre-commit",
    ):
        await turn(world, f"cd {repository.parent}; {command}")
        await world.owner.dm("/undo")
        assert tree(repository) == before, command
    sh(repository, "git fsck")


async def test_a_repository_that_the_turn_made_goes_unless_it_was_used_since(world, project):
    before = tree(project)
    await turn(world, f"git init -q {project}")
    await world.owner.dm("/undo")
    assert tree(project) == before

    await turn(world, f"cd {project}; git init -q; git add f")
    sh(project, "git commit -qm mine")
    assert ".git" in (await world.owner.dm("/undo")).partition("Not put back")[2]
    assert "mine" in sh(project, "git fsck; git log")
