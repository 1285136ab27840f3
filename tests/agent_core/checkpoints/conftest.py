import pytest

from tests.agent_core.checkpoints.trees import sh


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "f").write_text("the only copy\n")
    (folder / "g").write_text("another\n")
    return folder


@pytest.fixture
def repository(project):
    """`f` has an edit that git does not hold."""
    (project / "f").write_text("committed\n")
    sh(project, "git init -q; echo '*.log' >.gitignore; git add .; git commit -qm first")
    sh(project, "git config user.name A; git config user.email a@b.c")
    (project / "f").write_text("the only copy\n")
    (project / "run.log").write_text("ignored by git\n")
    return project
