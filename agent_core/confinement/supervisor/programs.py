"""What a program's name and arguments say about where its data comes from."""

_INSTALLING = {
    "add", "ci", "create", "download", "fetch", "get", "i", "install", "lock", "mod", "pip",
    "restore", "sync", "up", "update", "upgrade",
}  # fmt: skip
_PACKAGE_MANAGERS = {
    "apk", "apt", "apt-get", "brew", "bun", "bundle", "cargo", "composer", "conda", "dnf", "dotnet",
    "gem", "go", "mamba", "micromamba", "npm", "pacman", "pdm", "pip", "pipenv", "pipx", "pnpm",
    "poetry", "rustup", "uv", "yarn", "yum", "zypper",
}  # fmt: skip
_BUILDERS = {"bundle", "cargo", "dotnet", "go", "gradle", "mvn", "npx", "poetry", "uv", "uvx"}
"""They fetch packages on the way to running something else."""
_OWN_SERVERS = {
    "borg", "kubectl", "mariadb", "mongosh", "mysql", "mysqldump", "pg_dump", "pg_isready",
    "pg_restore", "ping", "psql", "redis-cli", "restic", "rsync", "scp", "sftp", "ssh",
}  # fmt: skip
_INDEX_OPTIONS = ("--index", "--extra-index", "--default-index", "--registry", "-i")
_INTERPRETERS = {"bash", "env", "node", "perl", "php", "python", "ruby", "sh"}
_SHELLS = {"bash", "dash", "sh", "zsh"}
_CODE = (".cjs", ".js", ".mjs", ".php", ".pl", ".py", ".rb")
_QUERIES = ("status", "is-", "list-", "show", "cat")
_DESKTOP_CLIENTS = {"gh", "git-credential-libsecret", "notify-send", "secret-tool"}

COPIERS = {
    "borg", "bzip2", "cp", "git", "gzip", "install", "mv", "restic", "rsync", "scp", "tar", "unzip",
    "xz", "zip", "zstd",
}  # fmt: skip
"""They move a file's content about, and never act on it."""


def is_routine(command_lines: list[list[str]]) -> bool:
    """Whether the last process installs packages, or talks to the owner's own server or remote.

    The outermost that is known decides: `ssh` under `git clone` is a clone.
    """
    for line in command_lines:
        program, arguments = _program(line)
        words = [word for word in arguments if not word.startswith("-")]
        if program == "git":
            others = any(name in word for word in words for name in ("pull/", "merge-requests/"))
            own = (
                not {"pull", "fetch", "push", "remote", "ls-remote"}.isdisjoint(words)
                and "clone" not in words
            )
            return own and not others and not any("://" in w or "@" in w for w in words)
        installs = program in _PACKAGE_MANAGERS and (not words or words[0] in _INSTALLING)
        builds = program in _BUILDERS and line is command_lines[-1]
        if installs or builds or program in _OWN_SERVERS:
            return not hosts_named(_without_indexes(arguments))
    return False


def only_looks(line: list[str]) -> bool:
    """Whether a client of the service manager or the desktop's bus can start nothing."""
    program, arguments = _program(line)
    verb = next((word for word in arguments if not word.startswith("-")), "list-units")
    return program in _DESKTOP_CLIENTS or (program == "systemctl" and verb.startswith(_QUERIES))


def runs_as_code(program: str, path: str) -> bool:
    return program in _SHELLS or (
        program.rstrip("0123456789.") in _INTERPRETERS and path.endswith(_CODE)
    )


def hosts_named(words: list[str]) -> list[str]:
    """Those of the web addresses among the words."""
    hosts = []
    for word in words:
        for scheme in ("http://", "https://"):
            for rest in word.split(scheme)[1:]:
                for end in "/?#'\" \n":
                    rest = rest.partition(end)[0]
                rest = rest.rpartition("@")[2].lower()
                hosts.append(rest[1:].partition("]")[0] if "[" in rest else rest.partition(":")[0])
    return hosts


def _program(line: list[str]) -> tuple[str, list[str]]:
    words = line[0].split() if len(line) == 1 else list(line)  # npm rewrites its line as one word.
    while words:
        name = words.pop(0).rpartition("/")[2].removesuffix(".js").removesuffix("-cli")
        name = "redis-cli" if name == "redis" else name.rstrip("0123456789.")
        if name not in _INTERPRETERS or "-c" in words[:1]:
            return name, words
        while words and words[0].startswith("-"):
            del words[0]
    return "", []


def _without_indexes(arguments: list[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments, strict=False)
    return [
        word
        for before, word in pairs
        if not word.startswith(_INDEX_OPTIONS)
        and ("=" in before or not before.startswith(_INDEX_OPTIONS))
    ]
