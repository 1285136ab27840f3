"""Runs the commands of the bundled skills as they are written, with their placeholders filled."""

import os
import re
import subprocess

import pytest

from agent_core.skills.library import BUNDLED_FOLDER
from tests.needs import need_program
from tests.servers.mcp import free_port

pytestmark = pytest.mark.full

VALUES = {
    "base": "v1", "branch": "main", "column": "town", "command": "true", "commit": "HEAD",
    "database": "postgres", "db": "shop.db", "docx": "in.docx", "dot": "in.dot", "dump": "dump",
    "empty-folder": "../restored", "file": "app.py", "folder": ".", "json": "in.json",
    "label": "bug", "log": "app.log", "markdown": "in.md", "number": "1", "other-pdf": "in.pdf",
    "pdf": "in.pdf", "python-file": "app.py", "query": "SELECT 1", "scratch": "scratch",
    "script": "check.sh", "seconds": "1", "start": "0", "subject": "A title", "symbol": "total",
    "table": "shops", "tag": "v1", "target": "../copy", "version": "v2", "video": "in.mp4",
    "why": "A reason", "words": "total",
}  # fmt: skip
PROJECT = """
git init -qb main . && git init -q --bare ../origin.git && git remote add origin ../origin.git
printf '#!/bin/sh\\n! grep -q 2 app.py\\n' >check.sh
echo 'total = 1' >app.py && git add . && git commit -qm One && git tag v1
echo 'total = 2' >app.py && git commit -qam Two
echo '12 error: total b c d e f 500' >app.log; echo '[{"town": "Porto"}]' >in.json
echo '# Title' >in.md; echo 'digraph { a -> b }' >in.dot
"""
TABLE = "CREATE TABLE shops (town text)"
BEFORE = {
    "convert-documents": "pandoc in.md -o in.docx",
    "git-commit": "echo 'total = 3' >app.py",
    "git-conflicts": "git switch -qc other v1; echo 3 >app.py; git commit -qam 3; ! git merge main",
    "media-conversion": "ffmpeg -f lavfi -i testsrc -f lavfi -i sine -t 2 in.mp4",
    "pdf-tools": "dot -Tpdf in.dot >one.pdf; qpdf --empty --pages one.pdf 1,1 -- in.pdf",
    "postgres-backup": f"psql -c '{TABLE}'",
    "restic-backup": "export RESTIC_REPOSITORY=../backups RESTIC_PASSWORD=x",
    "slow-queries": f"psql -c '{TABLE}'",
    "sqlite-care": f"sqlite3 shop.db '{TABLE}'",
}
PROGRAMS = re.compile(
    r"(awk|bash|createdb|df|dot|du|ffmpeg|ffprobe|find|for|free|gh|git|grep|jq|lsof|npm|pandoc|pdf\w+"
    r"|pg_\w+|ps|psql|python3|qpdf|restic|rsync|shellcheck|sqlite3|tail|tesseract|vmstat) "
)
FIND_NOTHING = ("lsof +L1", "git grep -nE '^(<{7}")
NEED_A_REGISTRY_OR_A_PERSON = ("npm outdated", "npm install", "npm ci", "git -c core.editor")


def commands_of(skill):
    spans = re.findall(r"`([^`]+)`", (skill / "SKILL.md").read_text())
    return [s for s in spans if PROGRAMS.match(s) and not s.startswith(NEED_A_REGISTRY_OR_A_PERSON)]


def as_checked(command):
    if command.startswith("gh "):  # Signed out, it judges the flags and then asks for a sign-in.
        return f"{{ {command} 2>&1 || true; }} | grep 'gh auth login'"
    return f"{command} || test $? = 1" if command.startswith(FIND_NOTHING) else command


@pytest.mark.parametrize(
    "skill", sorted(filter(commands_of, BUNDLED_FOLDER.iterdir())), ids=lambda path: path.name
)
def test_its_commands_work(skill, tmp_path):
    commands = commands_of(skill)
    for program in {command.split()[0] for command in commands} - {"for"}:
        need_program(program)
    filled = (re.sub(r"<([a-z-]+)>", lambda found: VALUES[found[1]], c) for c in commands)
    script = "\n".join([PROJECT, BEFORE.get(skill.name, ""), *map(as_checked, filled)])
    server = [need_program("pg_virtualenv", "postgresql"), "-t"] if "psql" in script else []
    (folder := tmp_path / "project").mkdir()
    (tmp_path / ".gitconfig").write_text("[user]\nname = Olga\nemail = olga@example.com\n")
    environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    environ["PGPORT"] = str(free_port())

    ran = subprocess.run(
        [*server, "bash", "-exc", script], cwd=folder, env=environ, capture_output=True, text=True,
        stdin=subprocess.DEVNULL,
    )  # fmt: skip

    assert ran.returncode == 0, ran.stderr[-2000:]
