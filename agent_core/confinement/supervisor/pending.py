"""The pending marks of one command's files."""

import os

from agent_core.confinement.supervisor.marks import pending_mark


class Pending:
    """Each is a hard link to a file that names the source, since a new file costs far more."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._models: dict[str, str] = {}

    def add(self, path: str, command: str, source: str) -> None:
        link, text = pending_mark(self._folder, path), f"{command} {source}"
        self.remove(path)
        try:
            os.link(self._models.get(text, ""), link)
        except OSError:  # There is none yet, or it is gone, or it has as many links as it can.
            with open(link, "w", encoding="utf-8") as file:
                file.write(text)
            self._models[text] = link

    def remove(self, path: str) -> None:
        try:
            os.unlink(pending_mark(self._folder, path))
        except FileNotFoundError:
            pass
