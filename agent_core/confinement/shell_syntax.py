"""What a command's text shows: its programs, and the paths that it names.

Text can hide both, so this only decides what to checkpoint and when to ask. It enforces nothing.
"""

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

MOST_PATHS = 1000
REDIRECTION = ">"
"""The program of the step that stands for `> file`. As for `tee`, the option -a appends."""
INTERPRETERS = {".", "bash", "dash", "node", "perl", "php", "python", "ruby", "sh", "source", "zsh"}
_DEEPEST = 4
_OPERATORS = "();<>|&`\n"
_HERE_DOCUMENT = re.compile(r"(?ms)<<-?[ \t]*(['\"]?)(\w+)\1([^\n]*\n)(.*?)^\t*\2$")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*$")
_PATH_IN_TEXT = re.compile(r"""(?<![\w:/.~])(?:~|\.\.?)?/[\w.~+@/-]+|(?<=['"])[\w.~/ -]+(?=['"])""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "!", "{", "}", "fi", "done"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_WRAPPERS = {
    **dict.fromkeys(("command", "exec", "nohup", "setsid", "stdbuf", "time", "pkexec"), ""),
    "doas": "uC",
    "env": "uC",
    "nice": "n",
    "sudo": "ugCDhpRTU",
    "timeout": "ks",
    "xargs": "adEILnPs",
}
"""Programs that run their arguments, each with its options that take a value."""


@dataclass(frozen=True)
class Step:
    """One program with its arguments."""

    program: str
    arguments: tuple[str, ...]
    directory: str
    paths: tuple[str, ...] = ()
    """What its words would be as paths, whether or not they exist."""
    runs: str = ""
    """The script or program that it names by a path."""


@dataclass(frozen=True)
class Script:
    steps: tuple[Step, ...]
    mentioned: tuple[str, ...]
    """Paths inside longer text, such as a Python program."""
    literal: bool
    """No variable, pipe of names or substitution can make it touch other paths than these."""

    @property
    def paths(self) -> tuple[str, ...]:
        named = (path for step in self.steps for path in step.paths)
        return tuple(dict.fromkeys([*named, *self.mentioned]))[:MOST_PATHS]

    @property
    def programs(self) -> set[str]:
        return {step.program for step in self.steps}


def parse_shell(command: str, directory: str, home: str) -> Script:
    """Blocks, since it expands globs."""
    parser = _Parser(directory, home)
    parser.read(command, 0)
    named = sum(len(step.paths) for step in parser.steps)
    return Script(
        tuple(parser.steps), tuple(parser.mentioned), parser.literal and named <= MOST_PATHS
    )


def parse_code(code: str, directory: str, home: str) -> Script:
    parser = _Parser(directory, home)
    parser.mention(code)
    return Script((), tuple(parser.mentioned), literal=False)


def repository_of(path: str) -> str | None:
    folders = (PurePath(path), *PurePath(path).parents)
    return next((str(folder) for folder in folders if os.path.lexists(folder / ".git")), None)


class _Parser:
    def __init__(self, directory: str, home: str) -> None:
        self._directory = directory
        self._variables = {"HOME": home}
        self.steps: list[Step] = []
        self.mentioned: list[str] = []
        self.literal = True

    def read(self, command: str, depth: int) -> None:
        for document in _HERE_DOCUMENT.finditer(command):
            self.mention(document[4])
        command = _COMMENT.sub("", _HERE_DOCUMENT.sub(r"\3", command)).replace("\\\n", "")
        words: list[str] = []
        outputs: list[tuple[str, str]] = []
        outer: list[str] = []
        for before, token in itertools.pairwise(["", *self._tokens(command), ";"]):
            is_word = token.strip(_OPERATORS) or not token
            if is_word and re.fullmatch(r"&?>[>|]?", before):
                outputs.append((before, token))
            elif is_word:
                words.append(token)
            elif "(" in token or not token.startswith(("<", ">", "&>")):
                self._step(words, depth)
                self._redirect(outputs)
                words, outputs = [], []
                outer += [self._directory] * token.count("(")
                for _ in range(min(token.count(")"), len(outer))):
                    self._directory = outer.pop()

    def mention(self, text: str) -> None:
        found = itertools.islice(_PATH_IN_TEXT.finditer(text), MOST_PATHS)
        paths = (self._absolute(match[0]) for match in found)
        self.mentioned += [path for path in paths if path != "/"]

    def _tokens(self, command: str) -> list[str]:
        lexer = shlex.shlex(command, posix=True, punctuation_chars=_OPERATORS)
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
        self.literal &= "`" not in command
        try:
            return list(lexer)
        except ValueError:  # An open quote, perhaps only in a comment.
            self.literal = False
            return re.findall(r"[();|&`\n]+|[^\s();<>|&`'\"]+", command)

    def _redirect(self, outputs: Sequence[tuple[str, str]]) -> None:
        for operator, word in outputs:
            if not (path := self._absolute(self._expanded(word))).startswith("/dev/"):
                options = ("-a",) if operator.endswith(">>") else ()
                self.steps.append(Step(REDIRECTION, options, self._directory, (path,)))

    def _step(self, words: Sequence[str], depth: int) -> None:
        words = [self._expanded(word) for word in words]
        while words and (words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0])):
            name, _, value = words.pop(0).partition("=")
            self._variables[name] = value
            self._inside("", [value] if "$(" in value else [], depth)
        if not words:
            return
        program, arguments = PurePath(words[0]).name, tuple(words[1:])
        if program in _WRAPPERS:
            self.literal &= program != "xargs"
            self.steps.append(Step(program, (), self._directory))
            self._step(_wrapped(program, arguments), depth)
        elif program == "for" and arguments[2:]:
            self.literal = False  # The first word stands for all.
            self._variables[arguments[0]] = arguments[2]
            self._program(program, arguments[2:])
        elif program in ("cd", "pushd", "popd"):
            self.literal &= program != "popd" and "-" not in arguments
            target = next((word for word in arguments if not word.startswith("-")), "~")
            self._directory = self._absolute(target)
            self.steps.append(Step("cd", arguments, self._directory))
        else:
            self._program(words[0], arguments)
            self._inside(program, arguments, depth)

    def _program(self, name: str, arguments: tuple[str, ...]) -> None:
        program, directory = PurePath(name).name, self._directory
        if program in ("git", "make", "tar") and "-C" in arguments[:-1]:
            directory = self._absolute(arguments[arguments.index("-C") + 1])
        operands = [name] if "/" in name else []
        for word in arguments:
            value = word.partition("=")[2] if re.match(r"[\w-]+=", word) else word
            if value and not value.startswith("-") and not re.search(r"://|\n|\0", value):
                operands.append(value.removeprefix("@"))
        paths = tuple(path for word in operands for path in self._matches(word))
        runs = self._absolute(name) if "/" in name else ""
        if program.rstrip("0123456789.") in INTERPRETERS and operands[bool(runs) :]:
            runs = self._absolute(operands[bool(runs)])
        self.steps.append(Step(program, arguments, directory, paths, runs))

    def _inside(self, program: str, arguments: Sequence[str], depth: int) -> None:
        """Commands and paths within quoted words."""
        runs_text = program == "eval" or (
            program in _SHELLS and any(re.fullmatch(r"-\w*c", word) for word in arguments)
        )
        for word in arguments:
            if depth < _DEEPEST and not word.startswith("-") and (runs_text or "$(" in word):
                directory = self._directory
                self.read(word, depth + 1)
                self._directory = directory
            elif re.search(r"[\s'\"]", word):
                self.mention(word)

    def _expanded(self, word: str) -> str:
        known = self._variables | {"PWD": self._directory}
        word = re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda m: known.get(m[1] or m[2], m[0]), word)
        self.literal &= "$" not in word
        return word

    def _matches(self, word: str) -> Iterator[str]:
        if braces := re.fullmatch(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)", word):
            for choice in braces[2].split(","):
                yield from self._matches(braces[1] + choice + braces[3])
            return
        self.literal &= not re.search(r"\{.+\}|^~\w", word)
        path = self._absolute(word)
        if not re.search(r"[*?[]", word):
            yield path
            return
        pattern = path.replace(self._directory, glob.escape(self._directory), 1)
        if len(re.findall(r"[*?[][^/]*/", word)) <= 1:  # Or it could take minutes.
            found = list(itertools.islice(glob.iglob(pattern), MOST_PATHS))  # noqa: PTH207
            if len(found) < MOST_PATHS:
                yield from found or [path]
                return
        yield re.split(r"/[^/]*[*?[]", path, maxsplit=1)[0] or "/"

    def _absolute(self, word: str) -> str:
        if word == "~" or word.startswith("~/"):
            word = self._variables["HOME"] + word[1:]
        return os.path.normpath(PurePath(self._directory, word))


def _wrapped(wrapper: str, arguments: Sequence[str]) -> list[str]:
    rest = list(arguments)
    while rest and re.match(r"-|\d", rest[0]):
        option = rest.pop(0)
        if len(option) == 2 and option[1] in _WRAPPERS[wrapper]:
            del rest[:1]
    return rest
