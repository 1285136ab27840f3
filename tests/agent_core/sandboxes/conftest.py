"""Every backend, each on a server that the tests start themselves."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from agent_core.loop.opening import open_core
from agent_core.sandboxes.workplace import Workplace
from agent_core.turn import Turn
from config.home import Home
from config.settings import Config
from memory.journal.entries import Origin
from tests.needs import need, need_program

NOBODY = 65534
# Podman and Apptainer are run as an ordinary user, as people run them.
AS_USER = (
    ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    if os.geteuid() == 0
    else []
)


def hand_over(folder):
    if AS_USER:
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", folder], check=True)


@contextlib.contextmanager
def open_folder():
    """Unlike pytest's own, another user can reach it."""
    with tempfile.TemporaryDirectory(prefix="keryx-test-", ignore_cleanup_errors=True) as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


@contextlib.contextmanager
def serving(argv, family, address, **options):
    process = subprocess.Popen(argv, stderr=subprocess.DEVNULL, **options)
    try:
        for _ in range(600):
            with socket.socket(family) as probe:
                if probe.connect_ex(address) == 0:
                    break
            assert process.poll() is None, f"{argv} ended at once"
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    asyncssh = pytest.importorskip("asyncssh")
    program, folder = need_program("sshd", "openssh-server"), tmp_path_factory.mktemp("sshd")
    for name in ("host", "key"):
        key = asyncssh.generate_private_key("ssh-ed25519")
        key.write_private_key(folder / name)
        key.write_public_key(folder / f"{name}.pub")
        (folder / name).chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    options = {
        "ListenAddress": "127.0.0.1",
        "AuthorizedKeysFile": folder / "key.pub",
        "StrictModes": "no",
        "PasswordAuthentication": "no",
        "PidFile": "none",
        "SetEnv": f"HOME={folder}",
    }
    argv = [program, "-De", "-f", os.devnull, "-h", folder / "host", "-p", str(port)]
    argv += [f"-o{name}={value}" for name, value in options.items()]
    with serving(argv, socket.AF_INET, ("127.0.0.1", port)):
        yield {
            "type": "ssh",
            "host": "127.0.0.1",
            "port": port,
            "user": getpass.getuser(),
            "key": str(folder / "key"),
            "known_hosts": str(folder / "known"),
        }


@pytest.fixture(scope="session")
def rootfs():
    busybox = need_program("busybox", "busybox-static")
    with open_folder() as folder:
        for name in ("bin", "etc", "tmp", "proc", "dev", "sys", "var/tmp"):
            (folder / name).mkdir(parents=True)
        (folder / "tmp").chmod(0o1777)
        shutil.copy(busybox, folder / "bin/busybox")
        for name in set(subprocess.check_output([busybox, "--list"], text=True).split()):
            if name != "busybox":
                (folder / "bin" / name).symlink_to("busybox")
        (folder / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        (folder / "etc/group").write_text("root:x:0:\n")
        yield folder


@pytest.fixture(scope="session")
def podman(rootfs):
    pytest.importorskip("aiodocker")
    program = [*AS_USER, need_program("podman")]
    with open_folder() as folder:
        with tarfile.open(folder / "image.tar", "w") as image:
            image.add(rootfs, ".")
        (folder / "conf").write_text(
            '[engine]\nruntime="runc"\ncgroup_manager="cgroupfs"\nevents_logger="file"\n'
            "exit_command_delay=1\n"
        )
        hand_over(folder)
        env = {"PATH": "/usr/bin:/bin:/usr/sbin", "CONTAINERS_CONF": str(folder / "conf")}
        options = {"env": env | {"HOME": folder, "XDG_RUNTIME_DIR": folder}, "cwd": folder}
        subprocess.run([*program, "import", "-q", "image.tar", "bb"], check=True, **options)
        url = f"unix://{folder}/api.sock"
        service = [*program, "system", "service", "-t", "0", url]
        try:
            with serving(service, socket.AF_UNIX, url.removeprefix("unix://"), **options):
                yield {"type": "podman", "url": url, "image": "localhost/bb"}
        finally:
            subprocess.run([*program, "rm", "-af", "-t", "0"], capture_output=True, **options)
            for pause in folder.glob("libpod/tmp/pause.pid"):
                os.kill(int(pause.read_text()), signal.SIGKILL)


class Bench:
    """The owner's workplace on the backend `it`, in a core that can be restarted."""

    def __init__(self, root):
        self.root, self.home = root, Home(root / "home")
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(root), "LANG": "C.UTF-8"}
        self.environ |= {"KERYX_HOME": str(self.home.root), "OPENAI_API_KEY": "sk-not-for-commands"}
        self.settings = {}
        self._stack = contextlib.AsyncExitStack()
        self._conversation = None
        self.home.workspace("owner").mkdir(parents=True)
        (self.home.scope("owner") / "tmp").mkdir()

    async def restart(self):
        await self.close()
        keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings.items())
        self.home.settings_file.write_text(f"[terminal.backends.it]\n{keys}")
        self.core = await self._stack.enter_async_context(
            open_core(Config(self.home, self.environ))
        )
        if self._conversation is None:
            async with self.core.db.write() as tx:
                journal = await self.core.journals.start(tx, "owner", "chat")
            self._conversation = journal.conversation
        self.turn = Turn(self.core, await self.core.journals.open(self._conversation), Origin(1))
        return self

    async def workplace(self):
        return await Workplace.of(self.turn, "it")

    async def close(self):
        await self._stack.aclose()


@dataclass
class Kinds:
    request: pytest.FixtureRequest
    bench: Bench
    stack: contextlib.AsyncExitStack

    async def local(self):
        return {"type": "local"}

    async def bubblewrap(self):
        need_program("bwrap", "bubblewrap")
        return {"type": "bubblewrap"}

    async def ssh(self):
        (remote := self.bench.root / "remote").mkdir()
        return self.request.getfixturevalue("sshd") | {"directory": str(remote)}

    async def podman(self):
        hand_over(self.bench.root)
        return self.request.getfixturevalue("podman")

    async def apptainer(self):
        program, root = need_program("apptainer"), self.bench.root
        (shim := root / "apptainer").write_text(
            f'#!/bin/sh\nexec {" ".join(AS_USER)} {program} "$@"\n'
        )
        shim.chmod(0o755)
        hand_over(root)
        self.bench.environ["PATH"] = f"{root}:{Path(program).parent}:/usr/bin:/bin"
        return {"type": "apptainer", "image": str(self.request.getfixturevalue("rootfs"))}

    async def modal(self):
        return await self._fake("modal", "FakeModal")

    async def daytona(self):
        return await self._fake("daytona", "FakeDaytona")

    async def live_modal(self):
        return self._live("modal", "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET")

    async def live_daytona(self):
        return self._live("daytona", "DAYTONA_API_KEY")

    async def _fake(self, kind, name):
        pytest.importorskip(kind)
        fake = getattr(pytest.importorskip(f"tests.fakes.{kind}"), name)(self.bench.root / "cloud")
        self.bench.cloud = await self.stack.enter_async_context(fake)
        self.bench.environ |= fake.environ
        for variable, value in fake.environ.items():  # The SDKs read their address from here.
            self.request.getfixturevalue("monkeypatch").setenv(variable, value)
        return {"type": kind}

    def _live(self, kind, *variables):
        need(all(map(os.environ.get, variables)), f"set {' and '.join(variables)}")
        self.bench.environ |= {name: os.environ[name] for name in variables}
        return {"type": kind, "idle_minutes": 1}


@pytest.fixture
async def bench(request):
    """Takes a backend's kind as its indirect parameter."""
    async with contextlib.AsyncExitStack() as stack:
        bench = Bench(stack.enter_context(open_folder()))
        bench.kind = request.param
        bench.settings = await getattr(Kinds(request, bench, stack), request.param)()
        stack.push_async_callback(bench.close)
        yield await bench.restart()
