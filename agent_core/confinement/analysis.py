"""A request to run something, and all that its text shows."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_core.confinement import effects, risks
from agent_core.confinement.places import Places
from agent_core.confinement.shell_syntax import Script, parse_code, parse_shell
from agent_core.confinement.supervisor.marks import digest
from config.text import well_formed


@dataclass(frozen=True)
class Request:
    text: str
    subject: str = ""
    """What a grant names, if not the text."""
    is_code: bool = False
    host: bool = False
    writable: str = ""

    @property
    def shown(self) -> str:
        return self.subject or self.text

    @property
    def digest(self) -> str:
        return digest(self.shown.encode(errors="replace")).hex()

    @property
    def kind(self) -> str:
        return "code" if self.is_code else "command"

    @property
    def whole_tool(self) -> str:
        return "tool:execute_code" if self.is_code else "tool:terminal"

    def parse(self, directory: str, home: str) -> Script:
        """Blocks."""
        return (parse_code if self.is_code else parse_shell)(
            well_formed(self.text), directory, home
        )


class Analysis:
    """Making one blocks."""

    def __init__(
        self, request: Request, directory: str, home: str, places: Places, trusted: Collection[str]
    ) -> None:
        script, text = request.parse(directory, home), request.text
        self.directory = directory
        self.last_directory = script.steps[-1].directory if script.steps else directory
        self.paths = script.paths
        self.runs = effects.run_by(script)
        self.folders_read = effects.folders_read_by(script)
        self.changes = effects.changed_by(script, directory)
        self.download = effects.download_in(script, text, trusted)
        self.operators = tuple(effects.operators_in(script))

        self.harm = risks.harm_on_the_host(text)
        if not self.harm and effects.runs_a_download(script):
            self.harm = risks.RUNS_A_DOWNLOAD
        self.loss_of_history = risks.loss_of_history(text)
        self.loss_of_files = risks.loss_of_files(text)
        self.destroys = effects.destroyed_by(script)
        self.destroys_the_unnamed = effects.destroys_the_unnamed(script)
        self.names_its_targets = effects.names_its_targets(script)

        written = effects.written_by(script)
        self.writes_what_runs_later = any(map(places.runs_later, written))
        self.touches_keryx = (
            risks.mentions_keryx(text)
            or any(map(places.is_hidden, script.paths))
            or any(map(places.is_keryxs, written))
        )
