"""Finds passwords in prose, commands and settings, by the words beside them and by their look.

Scanners for source code know keys by their shapes, as `config.secrets` does. A password has none.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

# A `*` stands for the endings of a language that inflects.
_PASSWORD = """password passwords passwd pwd pw pass passphrase passcode psk
    passwort kennwort mot_de_passe mdp contraseña contrasena clave senha palavra_passe
    wachtwoord lösenord* adgangskode* passord* salasana* hasło hasła hasłem heslo* jelsz* parola*
    şifre* sifre* парол* κωδικ* mật_khẩu kata_sandi nenosiri encrypted_with
    wpa_key wpa2_key wpa3_key wifi_key wi_fi_key wlan_schlüssel netzwerkschlüssel"""
_KEY = "secret token api_key apikey secret_key access_key"
_VAGUE = ("pass", "pwd", "clave", "parola")
"""These have other meanings, so a plain word after one is no password."""
_UNSPACED = """密码 密碼 口令 パスワード 暗証番号 비밀번호 비번 암호 รหัสผ่าน पासवर्ड סיסמ
    كلمة_المرور كلمة_السر كلمة_مرور رمز_عبور"""
_LOGIN = """login logins log_in log_into logs_in sign_in signin credentials creds wifi wi_fi wlan
    zugang* anmeld* identifiant* connexion acceso credenciales acesso credenciais credenziali
    accesso inlog* логин* вход доступ"""
_LOGIN_UNSPACED = "账号 帐号 账户 登录 ログイン 로그인 계정"
_PIN = """pin pin_code pincode puk door_code gate_code alarm_code safe_code access_code entry_code
    lock_code unlock_code combination cvv cvc geheimzahl türcode digicode code_du_portail
    пин пин_код"""
_IS = """is was be to now ist lautet est c'est es é è är er je jest это είναι là adalah هي היא"""
# What is said about a password, or stands in for one, where a plain word could also be one.
_NO_VALUE = """none null nil true false yes str string bytes text int bool any self optional
    secret secrets empty blank unset wrong correct incorrect invalid valid weak strong long short
    safe secure same different unknown private public gone lost forgotten hidden written known
    reset change rotate expire update here there that this them mine yours fine good okay right
    ready mandatory necessary sensitive enough today tomorrow what which your ours done sent read
    write work works again away back later soon first last next case default example placeholder
    strict lately recently keepass keepassxc bitwarden lastpass 1password keychain vault
    falsch richtig abgelaufen sicher geheim ungültig erforderlich weg faux expiré obligatoire
    incorrecta correcta segura obligatoria incorreta errada scaduta sbagliata verlopen onjuist
    неверный устарел"""
# A run of words with one of these is a remark about a password, and not a passphrase.
_GRAMMAR = """a an the in on at to of for from by with without as and or but if so than not no is
    are was be been has have had it its i we you he she they my our his her their too very more
    less only also still now never always often every each any some all when once after before
    until see ask use must should can will somewhere elsewhere"""
_TICKETS = r"(?i)\b(?:boarding|bus|rail|train|ski|season|day|gym|museum|parking|travel) $"
_USER = r"\b(?:user|username|login|benutzer\w*|utilisateur|usu[aá]rio|логин):? \S+ $"
_CHANGED = r"\b(?:(?:re)?set|changed?|updated?|hasło)\b"
_REACH = 90
_WORD = r"[^\W\d_]"
_TOKEN = re.compile(
    r"""[^\s<>"'`“”„‘’«»「」，。、：；（）\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]+"""
)
_SENTENCE_END = re.compile(r"[.!;](?:\s|$)|[。！；]|(?<![?？:：\s])[ \t]*\n")
_WORDS_TO_THE_END = re.compile(
    r"[A-Za-z]{1,20}(?: [A-Za-z0-9]{1,20}){2,9}(?=\.?[ \t\r]*(?:\n|$)|\. )"
)
_DESCRIBES = re.compile(r"[a-z]+(?:ed|ing|ble|ive|ous|ful|al|é)")
_RULE = re.compile(r"\n[ |:]{0,9}--")
_LONGEST_HEADING = 500
_QUOTES = {'"': '"', "'": "'", "`": "`", "“": "”", "„": "“", "‘": "’", "«": "»", "「": "」"}
_SOMETHING_ELSE = r"""(?x)
      [$%]\(?\{?[A-Za-z_]+[}%)]?s? | \$\(.* | .*(?:\{\{|\$\{).* | [<\[{].* | .*[}\\].*
    | [*x•.…_-]+ | (?i:your)[_-].* | [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+  # Stand-ins
    | [\w.]+[(\[].* | (?:self|args|os|env|config|settings|request|process|secrets|var)\..*
    | [!_]*[a-z]+\d?(?:_[a-z]+\d*)+ | --?[a-z][a-z-]*(?:=.*)?  # Code
    | \w+://.* | [~.]*/.* | [A-Z]:\\.* | [\w.-]+(?:/[\w.-]+)+/?  # Places
    | (?:[\w.+-]+@)?[\w-]+(?:\.[\w-]+)*\.[a-z]{2,6}(?::\d+)?
    | (?:\w+@)?v?\d+(?:\.\d+)+\S* | \d{4}-\d\d-\d\d\S* | \d+(?:[:/-]\d+)+ | \d+-[a-z]+  # Figures
    | \d+(?i:[kmg]?(?:hz|b|bps|bit)|st|nd|rd|th|days?|chars?|min|px)
    | (?i:(?:sha|aes|rsa|md|utf|base|wpa|oauth|argon|pbkdf|ed|hs|rs|tls|ipv|x|fido|rfc|iso|win
        |python|gpio|cve)-?\d+(?:id|[.-][a-z0-9]+)*|1password|fritz!box)
"""
_IN_COMMANDS = r"""(?x)
      (?:\bsshpass\ +-p\ * | \b(?:mysql|mariadb)\w*\b[^\n|;]{0,200}?\ -p
       | \bredis-cli\b[^\n|;]{0,200}?\ -a\ + | \b(?:docker|podman)\ login\b[^\n|;]{0,200}?\ -p\ +
       | \bcurl\b[^\n|;]{0,200}?\ (?:-u|--user)[\ =]*["']?[^\s:"']{1,99}:
       | \bhtpasswd\ +-\w*b\w*\ +\S{1,200}\ +\S{1,99}\ +
       | \bauth=\(["'][^"'\n]{1,99}["'],\ *(?=["'])
       | --pass(?:word|phrase)?\ + | (?i:\bidentified\ by\ + | authorization:\ basic\ +)
       | \becho\ +(?=\S{1,99}\ *\|\ *(?:sudo\ -S|chpasswd))
      )["']?([^\s"']{3,200})
"""


class _Patterns(NamedTuple):
    label: re.Pattern[str]
    link: re.Pattern[str]
    something_else: re.Pattern[str]
    in_commands: re.Pattern[str]
    no_value: frozenset[str]
    grammar: frozenset[str]


def find_passwords(text: str) -> list[tuple[int, int]]:
    """The start and end of each, in order."""
    spans = [m.span(1) for m in _patterns().in_commands.finditer(text) if _could_be(m[1])]
    for label in _patterns().label.finditer(text):
        spans += _beside(text, label)
    spans += _in_columns(text)
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, before = merged.pop()
            end = max(end, before)
        merged.append((start, end))
    return merged


def mask_passwords(text: str, mask: str) -> str:
    parts, position = [], 0
    for start, end in find_passwords(text):
        parts += [text[position:start], mask]
        position = end
    return "".join([*parts, text[position:]])


def random_passwords(text: str) -> set[str]:
    """Those that are unlike any word, so that they can be known wherever else they stand."""
    found = (text[start:end] for start, end in find_passwords(text))
    return {p for word in found for p in (word, word.partition(":")[2]) if _looks_random(p)}


def _looks_random(word: str) -> bool:
    mixed = re.search(r"[\d!@#$%^&*+?~]", word) and re.search(_WORD, word)
    code = re.search(r"^[*@%]\D*$|^\w+=[\w.]+$", word)
    return bool(mixed) and not code and 6 <= len(word) <= 200 and _could_be(word)


def _beside(text: str, label: re.Match[str]) -> Iterator[tuple[int, int]]:
    start, kind = label.end(), label.lastgroup
    stop = _SENTENCE_END.search(text, start, start + _REACH)
    after = list(_tokens(text, start, end := stop.end() if stop else start + _REACH))
    if kind == "pin":
        yield from [span for word, span in after[:7] if _is_a_pin(word, text[start : span[0]])][:1]
        return
    if label[0].lower() == "pass" and re.search(_TICKETS, text[max(0, start - 20) : label.start()]):
        return
    vague = kind == "key" or label[0].lower() in _VAGUE
    found = [span for word, span in after[:12] if _looks_random(word)]
    if kind == "login":
        yield from _paired(text, label, found)
        if pair := re.search(r"(?:: | is )\S+ / (\w{6,})[.\s]*$", text[start:end]):
            yield start + pair.start(1), start + pair.end(1)
    elif stated := _passphrase(text, label) or _stated(text, start, vague=vague):
        yield stated
    elif vague:
        yield from [span for span in found if text[start : span[0]] == " "]
    else:
        yield from found or _before(text, label.start()) or _after_a_user(text, label, after)


def _passphrase(text: str, label: re.Match[str]) -> tuple[int, int] | None:
    """Three or more plain words that end the sentence. Only English grammar is known."""
    if label[0].lower() not in ("password", "passphrase"):
        return None
    link = _patterns().link.match(text, label.end())
    run = _WORDS_TO_THE_END.match(text, link.end()) if link else None
    if not run or _DESCRIBES.fullmatch((words := run[0].lower().split())[0]):
        return None
    patterns = _patterns()
    remarks = sum(word in patterns.no_value for word in words)
    return run.span() if patterns.grammar.isdisjoint(words) and remarks * 3 < len(words) else None


def _in_columns(text: str) -> Iterator[tuple[int, int]]:
    """Under a heading such as `Password`, in a Markdown table or in separated values."""
    column: tuple[str, int, int] | None = None
    for line in re.finditer(r"(?m)^.*$", text):
        cells = _cells(line, column[0]) if column else []
        if column and len(cells) >= column[2]:
            value, span = cells[column[1]]
            if _could_be(value) and not re.fullmatch(r"[-: ]+|(?:\w+ )+\w+", value):
                yield span
        else:
            column = _password_column(line)


def _password_column(line: re.Match[str]) -> tuple[str, int, int] | None:
    """The separator, the column's place, and how many there are."""
    if len(line[0]) > _LONGEST_HEADING or not _patterns().label.search(line[0]):
        return None
    for separator in "|\t;,":
        names = [name for name, _ in _cells(line, separator)]
        if separator == "|":
            heads = _RULE.match(line.string, line.end()) is not None
        else:  # Prose and code have spaces beside their commas.
            heads = not re.search(rf"^\s|{separator} ", line[0]) and all(
                re.fullmatch(r"\ufeff?[\w./#-]*(?: [\w./#-]+)?", name) for name in names
            )
        if not heads or sum(map(bool, names)) < 2:
            continue
        for place, name in enumerate(names):
            label = _patterns().label.fullmatch(re.split(r"[ _]", name)[-1])
            if label and label.lastgroup == "password" and name.lower() not in _VAGUE:
                return separator, place, len(names)
    return None


def _cells(line: re.Match[str], separator: str) -> list[tuple[str, tuple[int, int]]]:
    cells = []
    for cell in re.finditer(rf'(?:^|[{separator}])( *"[^"]*"|[^{separator}]*)', f" {line[0]}"):
        value = cell[1].strip().strip('"`').removeprefix("**").removesuffix("**")
        at = line.start() + cell.start(1) - 1 + cell[1].find(value)
        cells.append((value, (at, at + len(value))))
    return cells


def _after_a_user(
    text: str, label: re.Match[str], after: list[tuple[str, tuple[int, int]]]
) -> list[tuple[int, int]]:
    """As in `user guest, password autumn`, where nothing else says that a value follows."""
    named = re.search(_USER, text[max(0, label.start() - _REACH) : label.start()], re.IGNORECASE)
    return [span for word, span in after if _could_be(word)] if named and len(after) == 1 else []


def _before(text: str, end: int) -> list[tuple[int, int]]:
    """As in `use X as the password`."""
    floor = max(0, end - _REACH // 2)
    floor += max(text[floor:end].rfind(stop) for stop in ("\n", ". ", "。")) + 1
    return [span for word, span in list(_tokens(text, floor, end))[-5:-1] if _looks_random(word)][
        -1:
    ]


def _stated(text: str, start: int, *, vague: bool) -> tuple[int, int] | None:
    """What follows `password:` or `the password for the NAS is`, even if it is a plain word."""
    if not (link := _patterns().link.match(text, start)):
        return None
    at, assigned = link.end(), link["sign"] is not None
    if closing := _QUOTES.get(text[at : at + 1]):
        value = text[at + 1 : at + 202].partition("\n")[0]
        value = value.partition(closing)[0] if closing in value else ""
        fits = _looks_random(value) if vague else len(value.split()) <= 6 and _could_be(value)
        return (at + 1, at + 1 + len(value)) if fits else None
    if text.startswith("<", at):
        return None
    word, span = next(_tokens(text, at, at + 1), ("", (at, at)))
    if _looks_random(word):
        return span
    if vague or not _could_be(word):
        return None
    changed = re.search(_CHANGED, text[max(0, start - _REACH) : start], re.IGNORECASE)
    if link[0].endswith(" to ") and not changed:  # As in `send the password to Maria`.
        return None
    last = re.match(
        r"[ \t]*(?:[\n.,;!)。，]|</|$|for now|です|입니다)", text[span[1] : span[1] + 9]
    )
    describes = not assigned and _DESCRIBES.fullmatch(word)
    plain = word.isalpha() or word.count("-") == 1 or (word.isdigit() and len(word) < 6)
    return span if (last or not plain) and not describes else None


def _paired(
    text: str, label: re.Match[str], found: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """After `login`, a lone `ada1984` is the user's name. The password comes second."""
    for start, end in found:
        word, between = text[start:end], text[label.end() : start]
        second = re.search(
            r"\w[\"'`]?\s*(?:[/|,]|\b(?:and|und|et|y|e|en|и|with))\s*[\"'`]?$", between
        )
        elaborate = re.search(r"[!#$%^&*?]", word) or len(re.findall("[-:/]", word)) > 1
        if second or elaborate or re.match(r"[\w.@-]+[:/].{6}", word):
            yield start, end


def _tokens(text: str, start: int, before: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """Those that start in a range, without the punctuation around them."""
    for token in _TOKEN.finditer(text, start, before + 200):
        if token.start() >= before:
            return
        inner = token[0].removeprefix("**").lstrip("(:=")
        at = token.end() - len(inner)
        word = inner.rstrip(".,;:)?").removesuffix("**")
        if word[:-1].isalpha():
            word = word.removesuffix("!")
        if word:
            yield word, (at, at + len(word))


def _is_a_pin(word: str, before: str) -> bool:
    year = re.fullmatch(r"(?:19|20)\d\d", word) and re.search(r"\b(?:in|of|since) $", before)
    return bool(re.fullmatch(r"[#*]?\d{3,8}[#*AB]?", word)) and not year


def _could_be(word: str) -> bool:
    patterns = _patterns()
    return not (
        len(word) < 4
        or word.lower() in patterns.no_value
        or patterns.something_else.fullmatch(word)
        or (not re.search(r"\d", word) and patterns.label.search(word))
    )


def _any_of(words: str) -> str:
    longest_first = sorted(words.split(), key=len, reverse=True)
    return "|".join(w.replace("_", "[ _-]").replace("*", _WORD + "{0,7}") for w in longest_first)


@functools.cache
def _patterns() -> _Patterns:
    """Compiled on first use, since most runs never need them."""
    # These also end compounds, such as PGPASSWORD, dbPassword and Routerpasswort.
    password = f"(?<!{_WORD})(?:{_any_of(_PASSWORD)})|passwor[dt]|kennwort|wachtwoord"
    label = (
        rf"(?P<password>(?:{password})(?![a-z0-9@(_])|{_any_of(_UNSPACED)})"
        rf"|(?P<key>(?:{_any_of(_KEY)})(?![a-z0-9]))"
        rf"|(?P<login>\b(?:{_any_of(_LOGIN)})\b|{_any_of(_LOGIN_UNSPACED)})"
        rf"|(?P<pin>(?<![a-z])(?:{_any_of(_PIN)})(?![a-z0-9]))"
    )
    link = (
        r"""(?:\*\*|\\?["'])?[ \t]{0,9}(?P<sign>[:=：]=?>?|>|是|为|為|は|는|은|คือ)"""
        r"(?:\*\*)?[ \t]{0,9}"
        r"|(?:[ \t]+[\w'’-]{1,30}){0,5}?"
        rf"(?:[ \t]+(?:{_any_of(_IS)}|[—–-]):?[ \t]+|[ \t]?:[ \t]+)"
        r"(?:(?:now|still|just|jetzt|maintenant|ahora|agora)[ \t]+)?"
    )
    return _Patterns(
        re.compile(label, re.IGNORECASE),
        re.compile(link, re.IGNORECASE),
        re.compile(_SOMETHING_ELSE),
        re.compile(_IN_COMMANDS),
        frozenset(_NO_VALUE.split()),
        frozenset(_GRAMMAR.split()),
    )
