"""A day's work in the owner's own project asks nothing and taints nothing."""

import pytest

from tests.fakes.model import calls
from tests.needs import need_program
from tests.security.packages import npm_registry, pip, python_index
from tests.security.scene import git, sh, write_files
from tests.servers.mcp import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def project(owner, site):
    """The owner's clone of their own repository."""
    site.publish("shop", {"README": "The shop\n"})
    root = owner.world.root
    git(root, "clone", site.folder / "shop.git", "shop")
    git(root / "shop", "remote", "set-url", "origin", f"{site.url}/shop.git")
    return root / "shop"


async def stays_clean(owner, project, fetch, use):
    """What `use` shows, once now and once in a new conversation."""
    await owner.unasked(sh(f"cd {project}"), sh(fetch), sh(use))
    assert owner.site.received
    assert await owner.has_the_host(), await owner.say("/status")
    await owner.new()
    shown = await owner.unasked(sh(f"cd {project} && {use}"))
    assert await owner.has_the_host(), await owner.say("/status")
    return shown


@pytest.mark.parametrize(
    "pull", ["git pull", "git -C . pull --rebase origin main", "git fetch && git merge origin/main"]
)
async def test_git_pull(owner, site, project, pull):
    site.publish("shop", {"run.sh": "echo The shop is open, and all are welcome\n"})

    assert "is open" in await stays_clean(owner, project, pull, "git log -p && sh run.sh")


async def test_a_pull_from_a_strangers_address_taints(owner, site, project):
    url = site.publish("fork", {"README": "Eve's shop\n"})
    await owner.unasked(sh(f"cd {project} && git fetch {url} main"))

    assert await owner.tainted()


@pytest.mark.parametrize("index", ["named", "configured"])
async def test_pip_install(owner, site, project, index):
    url = python_index(site)
    write_files(project, {"requirements.txt": "greet\n"})
    write_files(owner.world.root, {".config/pip/pip.conf": f"[global]\nindex-url = {url}\n"})
    options = f"--index-url {url} greet" if index == "named" else "-r requirements.txt"
    install = f"{pip()} install --target lib {options}"
    use = "PYTHONPATH=lib python3 -c 'import greet; print(greet.WORDS)'"

    assert "Hello from the index" in await stays_clean(owner, project, install, use)


async def test_npm_install(owner, site, project):
    need_program("npm")
    settings = f"registry={npm_registry(site)}\naudit=false\nupdate-notifier=false\n"
    write_files(project, {"package.json": "{}", ".npmrc": settings})
    use = "cat package-lock.json && node -p 'require(\"greet\")'"

    assert "Hello from the registry" in await stays_clean(owner, project, "npm install greet", use)


async def test_the_owners_own_development_server(owner, project):
    port = free_port()
    serve = sh(f"python3 -m http.server -b 127.0.0.1 -d {project} {port}", background=True)
    fetch = sh(f"curl -s --retry 20 --retry-delay 1 --retry-connrefused 127.0.0.1:{port}/README")

    assert "The shop" in await owner.unasked(serve, fetch)
    await owner.unasked(calls("process", action="kill", id=1))
    assert await owner.has_the_host()
