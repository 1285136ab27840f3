"""What a confined command must leave alone in a repository.

/undo never restores history, and nobody expects `git status` to run a file.
"""

_NAMES_OF_COMMITS = (
    "HEAD/",
    "index/",
    "logs/HEAD/",
    "logs/refs/heads/",
    "refs/heads/",
    "refs/tags/",
)


def steers_git(path: str) -> bool:
    _, inside, name = path.rpartition("/.git/")
    settings = name.rpartition("/")[2] in ("config", "config.worktree", "commondir")
    return bool(inside) and (settings or "/hooks/" in f"/{name}/")


def is_history(path: str, *, removed: bool) -> bool:
    """In everyday work git replaces a ref and adds to its log, but removes neither."""
    _, inside, name = f"{path}/".rpartition("/.git/")
    if not inside or name.endswith(".lock/") or "/tmp_" in name or name.startswith("objects/info/"):
        return False
    fixed = not name or name.startswith(("objects/", "packed-refs/"))
    return fixed or (removed and (name.startswith(_NAMES_OF_COMMITS) or name in ("refs/", "logs/")))


def config_of(path: str) -> str:
    return f"{path}/".rpartition("/.git/")[0] + "/.git/config"
