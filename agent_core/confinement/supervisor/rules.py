"""Which paths a command may read or write."""

import os

HIDDEN, READ, WRITE = 0, 1, 2

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Rules:
    """The longest prefix decides. `/a/b/` is that file or folder; `/a/.` is each dotfile in /a."""

    def __init__(self, prefixes: dict[str, int]) -> None:
        self.prefixes = dict(sorted(prefixes.items(), key=lambda rule: -len(rule[0])))

    def access(self, path: str) -> int:
        path += "/"
        for prefix, access in self.prefixes.items():
            if path.startswith(prefix):
                return access
        return HIDDEN

    def below(self, path: str) -> set[int]:
        """The kinds of access that rules give inside a folder."""
        path += "/"
        return {access for prefix, access in self.prefixes.items() if prefix.startswith(path)}

    def readable_roots(self) -> "Iterator[str]":
        """The largest trees that hide nothing, since Landlock can only allow a whole tree."""
        mixed: dict[str, set[str]] = {}
        for prefix, access in self.prefixes.items():
            path = prefix.rstrip("/")
            if path and bool(access) != bool(self.access(path.rpartition("/")[0])):
                while path:
                    parent = path.rpartition("/")[0]
                    mixed.setdefault(parent, set()).add(path)
                    path = parent
        if not mixed:
            yield "/"
        for folder, named in mixed.items():
            usual = self.access(folder)
            ruled = tuple(
                p for p in self.prefixes if p.startswith(f"{folder}/") and p != f"{folder}/"
            )
            for path in (named | _entries(folder)) - mixed.keys():
                if self.access(path) if f"{path}/".startswith(ruled) else usual:
                    yield path


def _entries(folder: str) -> set[str]:
    """Without plain files, which the supervisor can open. Only the kernel can run a program."""
    try:
        with os.scandir(folder or "/") as entries:
            return {
                entry.path
                for entry in entries
                if not entry.is_symlink()
                and (not entry.is_file() or os.access(entry.path, os.X_OK))
            }
    except OSError:
        return set()
