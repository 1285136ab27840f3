"""The places that commands are kept from, as rules for any of the system's mechanisms."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from agent_core.confinement.shell_syntax import repository_of
from agent_core.confinement.supervisor.rules import HIDDEN, READ, WRITE, Rules
from config.home import Home
from config.settings import Config
from memory.scopes import Scopes

_PACKAGES = ("agent_core", "config", "connectors", "gateway", "keryx", "memory")
_RUN_LATER = (
    "~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.bash_logout", "~/.bash_aliases",
    "~/.profile", "~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.zlogin", "~/.config/fish",
    "~/.config/autostart", "~/.config/environment.d", "~/.config/systemd", "~/.local/share/systemd",
    "~/Library/LaunchAgents", "~/.ssh/authorized_keys", "~/.ssh/rc", "~/.local/bin/keryx",
    "/etc/systemd", "/usr/lib/systemd", "/run/systemd", "/etc/crontab", "/etc/cron.d",
    "/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/etc/cron.monthly",
    "/var/spool/cron", "/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/ld.so.preload",
    "/etc/sudoers", "/etc/sudoers.d",
)  # fmt: skip
"""What the system runs by itself, where no rule of Keryx's holds."""
_CREDENTIALS = (
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc",
    ".pypirc", ".pgpass", ".my.cnf", ".password-store", ".vault-token", ".terraform.d", ".hermes",
    ".openclaw", ".nanobot", ".codex", ".claude", ".claude.json", ".bash_history", ".zsh_history",
    ".mozilla", ".thunderbird", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml",
    ".cache/huggingface/token", ".config/gcloud", ".config/gh", ".config/git/credentials",
    ".config/rclone", ".config/op", ".config/sops", ".config/chromium", ".config/google-chrome",
    ".local/share/keyrings", ".modal.toml", "Library/Keychains", "Library/Cookies",
)  # fmt: skip
_SYSTEM_CREDENTIALS = (
    "/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/letsencrypt",
    "/etc/wireguard", "/run/secrets", "/run/credentials",
)  # fmt: skip
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_SYSTEM = (
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
    "/usr/sbin",
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/run",
    "/sbin",
    "/sys",
)
_SHARED = ("/", "/opt", "/srv", "/tmp", "/usr", "/usr/local", "/var", "/var/lib", "/var/tmp")


class Places:
    """Its methods block. Make one for each call, since links may change."""

    def __init__(self, config: Config, scope: str, backups: Path) -> None:
        self._backups = backups
        self._config = config
        self.scope = scope

    @cached_property
    def user(self) -> str:
        return os.path.realpath(self._config.environ.get("HOME") or Path.home())

    @cached_property
    def workspace(self) -> str:
        return os.path.realpath(self._config.home.workspace(self.scope))

    @property
    def scratch(self) -> str:
        """Beside the workspace: inside it, a command could swap the folder for a link."""
        return str(Path(self.workspace).with_name("tmp"))

    @cached_property
    def host_rules(self) -> dict[str, int]:
        """Everything but Keryx's own, and what would run outside these rules."""
        home, base = self._config.home, Home.base(self._config.environ)
        homes = [home, base, *base.profiles.values(), Home(Path(self.user, ".keryx"))]
        # Each of these may be a link into someone's dotfiles.
        closed = [p for h in homes for p in (h.root, h.secrets_file, h.settings_file, h.database)]
        closed += [home.backups, Path(f"/tmp/keryx-{os.getuid()}")]
        shown = [home.persona, home.log_file.parent, home.root / "scripts"]
        shown += map(home.scope, Scopes(self.scope).readable)
        return {
            "/": WRITE,
            **_rules(READ, ["/proc", "/sys", *own_code(), *shown]),
            **_rules(WRITE, _unused_packages()),
            **self._run_later,
            **_rules(HIDDEN, [*closed, *_disks()]),
            f"{os.path.realpath(self._backups)}/keryx-": HIDDEN,  # Its folder may be the person's.
            **_rules(WRITE, [self.workspace, self.scratch]),
        }

    def confined_rules(self, folders: Sequence[str], *, frozen: bool = False) -> dict[str, int]:
        """`folders` have passed `may_work_in`."""
        repositories = set(filter(None, map(repository_of, folders))) - {self.user}
        stores = list(filter(None, map(_git_folder_of, repositories)))
        steering = [f"{store}/{name}" for store in stores for name in ("hooks", "config")]
        working = [] if frozen else [self.workspace, *folders, *stores]
        return {
            **{prefix: min(access, READ) for prefix, access in self.host_rules.items()},
            f"{self.user}/.": READ,
            f"{self.user}/bin/": READ,
            "/dev/": HIDDEN,
            "/dev/shm/sem.": WRITE,  # For Python's multiprocessing.
            **{f"/dev/{name}/": WRITE for name in _DEVICES},
            **_rules(WRITE, [self.scratch, *working]),
            **_rules(READ, steering),
            **{path: HIDDEN for path in self._credentials if os.path.lexists(path[:-1])},
        }

    def working_folders(self, implied: Iterable[str], granted: Iterable[str]) -> tuple[str, ...]:
        """The workspace, and those of the others that confined commands may write in."""
        folders = [self.workspace]
        for approved, paths in ((False, implied), (True, sorted(granted))):
            real = map(os.path.realpath, map(self.expanded, paths))
            folders += (folder for folder in real if self.may_work_in(folder, approved=approved))
        others = (folder for folder in folders if not Path(folder).is_relative_to(self.workspace))
        return (self.workspace, *dict.fromkeys(others))

    def expanded(self, path: str) -> str:
        return self.user + path[1:] if path.split("/")[0] == "~" else path

    def may_work_in(self, folder: str, *, approved: bool) -> bool:
        """Whether confined commands may write in this resolved folder, if it is the working one."""
        if self._host.access(folder) < WRITE or self.is_credential(folder):
            return False
        if folder == "/" or self.user.startswith(f"{folder}/"):
            return False
        if approved or Path(folder).is_relative_to(self.workspace):
            return True
        system = any(Path(folder).is_relative_to(path) for path in _SYSTEM)
        settings = f"{folder}/".startswith((f"{self.user}/.", f"{self.user}/bin/"))
        return not (system or settings or folder in (self.user, *_SHARED))

    def runs_later(self, path: str) -> bool:
        return f"{path}/".startswith(tuple(self._run_later))

    @cached_property
    def _run_later(self) -> dict[str, int]:
        return _rules(READ, map(self.expanded, _RUN_LATER))

    @cached_property
    def _credentials(self) -> dict[str, int]:
        own = (f"{self.user}/{name}" for name in _CREDENTIALS)
        return _rules(HIDDEN, [*own, *_SYSTEM_CREDENTIALS])

    def is_credential(self, path: str) -> bool:
        return f"{path}/".startswith(tuple(self._credentials))

    def closed_sockets(self) -> tuple[str, ...]:
        """The starts of the paths of those that would run something on a command's behalf."""
        user = os.getuid()
        runtime = self._config.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user}"
        engines = ("docker", "podman", "containerd", "crio", "libvirt", "snapd", "screen")
        sockets = [f"{folder}/{name}" for folder in ("/run", runtime) for name in engines]
        sockets += [f"{runtime}/bus", f"{runtime}/systemd", "/run/systemd/private", "/tmp/dbus-"]
        sockets += ["/tmp/tmux-", "/var/snap/lxd", "/var/lib/incus", f"{self.user}/.docker"]
        return (*sockets, "/run/dbus/") if user == 0 else tuple(sockets)

    def is_keryxs(self, path: str) -> bool:
        """Whether it holds Keryx's keys, records or rules."""
        system = not path.startswith("/") or path.startswith(("/dev/", "/proc/", "/sys/"))
        return not system and not self.runs_later(path) and self._host.access(path) < WRITE

    def is_hidden(self, path: str) -> bool:
        return self._host.access(path) == HIDDEN

    @cached_property
    def _host(self) -> Rules:
        return Rules(self.host_rules)


def public_paths() -> tuple[str, ...]:
    """What any program reads as it starts."""
    settings = "ld.so ssl/ localtime locale nsswitch passwd group resolv host gai python3 selinux"
    installed = (
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/nix/store",
        sys.prefix,
        sys.base_prefix,
    )
    return (*(f"{path}/" for path in installed), *(f"/etc/{name}" for name in settings.split()))


@cache
def own_code() -> list[str]:
    """Whoever can change these decides what Keryx does at its next start."""
    root = Path(__file__).parents[2]
    environment = [sys.prefix] if sys.prefix != sys.base_prefix else []
    return [*environment, os.__file__.rpartition("/")[0], *(str(root / p) for p in _PACKAGES)]


def _unused_packages() -> list[str]:
    """Where `pip install` goes for the Python that Keryx's own environment was made from."""
    packages = str(Path(os.__file__).with_name("site-packages"))
    return [] if packages in sys.path else [packages]


def _rules(access: int, paths: Iterable[str | Path]) -> dict[str, int]:
    """For each path, and for where it leads if it is a link."""
    rules, real = {}, cache(os.path.realpath)
    for folder, name in map(os.path.split, map(str, paths)):
        entry = f"{real(folder).rstrip('/')}/{name}"
        rules[f"{entry}/"] = access
        if os.path.islink(entry):  # noqa: PTH114  # pathlib would take a millisecond for these.
            rules[f"{real(entry)}/"] = access
    return rules


def _git_folder_of(repository: str) -> str | None:
    """A linked work tree has a file that leads to it. The repository must know of that tree."""
    entry = Path(repository, ".git")
    with contextlib.suppress(OSError, ValueError):
        if entry.is_dir():
            return None if entry.is_symlink() else str(entry)
        inner = Path(repository, entry.read_text().removeprefix("gitdir:").strip()).resolve()
        if (inner / "gitdir").read_text().strip() == str(entry) and inner.parents[1].name == ".git":
            return str(inner.parents[1])
    return None


@cache
def _disks() -> list[str]:
    """Root could read any file from them."""
    with contextlib.suppress(OSError), os.scandir("/dev") as entries:
        blocks = (e.path for e in entries if stat.S_ISBLK(e.stat(follow_symlinks=False).st_mode))
        return [path for path in blocks if os.access(path, os.R_OK)]
    return []
