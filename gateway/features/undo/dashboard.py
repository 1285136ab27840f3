"""The owner's turns that changed files: listed, shown and undone."""

import os

from agent_core.core import Core
from config.settings import Config
from config.text import well_formed
from gateway.features.pages import Action, Asked
from gateway.features.undo.service import Undo, Which
from gateway.features.undo.wording import Wording, worth_showing
from memory.scopes import OWNER_SCOPE

_FILES_SHOWN = 200


def actions(core: Core) -> dict[str, Action]:
    return FilesPage(Undo.by_owner(core), core.config).actions()


class FilesPage:
    def __init__(self, service: Undo, config: Config) -> None:
        self._service, self._secrets = service, config.secrets
        self._wording = Wording(os.path.realpath(config.home.workspace(OWNER_SCOPE)), chat=False)

    def actions(self) -> dict[str, Action]:
        return {"checkpoints": self._list, "checkpoint": self._show, "checkpoint.undo": self._undo}

    async def _list(self, _: Asked) -> object:
        return [
            {
                "id": f"c{each.checkpoint.number}",
                "at": each.checkpoint.at,
                "files": self._wording.summary(each),
            }
            for each in await self._service.listed()
        ]

    async def _show(self, asked: Asked) -> object:
        diff = await self._service.diff(await self._service.select(_which(asked)))
        files = worth_showing(diff)
        return {
            "files": [
                {
                    "heading": self._wording.heading(file),
                    "lines": self._secrets.mask(well_formed("\n".join(file.lines))).split("\n"),
                }
                for file in files[:_FILES_SHOWN]
            ],
            "count": len(files),
            "missed": list(self._wording.missed(diff.missed)),
        }

    async def _undo(self, asked: Asked) -> object:
        result = await self._service.undo_and_record(_which(asked))
        return self._wording.outcome(result)


def _which(asked: Asked) -> Which:
    return Which.parse(str(asked.get("id")))
