"""A task set: small jobs with files and a shell, each made from a seed and checked by a command."""

import itertools
import json
import random
import shlex
from collections import Counter
from collections.abc import Iterator

from agent_core.training.prompts import Prompt

_TOWNS = ("Accra", "Bergen", "Cusco", "Dakar", "Hanoi", "Izmir", "Kyoto", "Porto", "Quito", "Riga")


def _prints(command: str, wanted: object) -> str:
    return f'[ "$({command})" = {shlex.quote(str(wanted))} ]'


def _question(text: str, files: dict[str, str], wanted: object) -> Prompt:
    check = _prints("tr -d '[:space:]' <answer.txt", wanted)
    return Prompt(prompt=f"{text} Write only that to answer.txt.", files=files, check=check)


def count_errors(draw: random.Random) -> Prompt:
    hits = [(draw.choice((200, 200, 404, 500, 503)), draw.randint(100, 599)) for _ in range(400)]
    log = "".join(f"GET /item/{item} {status}\n" for status, item in hits)
    text = "How many requests in access.log ended with a status of 500 or more?"
    return _question(text, {"access.log": log}, sum(status >= 500 for status, _ in hits))


def sum_a_column(draw: random.Random) -> Prompt:
    sales = [(draw.choice(_TOWNS), draw.randint(1, 900)) for _ in range(300)]
    town = sales[0][0]
    table = "".join(f'"Shop {n}, Ltd",{where},{euros}\n' for n, (where, euros) in enumerate(sales))
    total = sum(euros for where, euros in sales if where == town)
    text = f"What is the total of `euros` for {town} in sales.csv?"
    return _question(text, {"sales.csv": f"shop,town,euros\n{table}"}, total)


def busiest_town(draw: random.Random) -> Prompt:
    towns = draw.choices(_TOWNS, k=200)
    towns.append(busiest := Counter(towns).most_common(1)[0][0])  # So that there is no tie.
    orders = [{"id": number, "to": {"town": town}} for number, town in enumerate(towns)]
    text = "To which town do most orders in orders.json go?"
    return _question(text, {"orders.json": json.dumps(orders)}, busiest)


def find_a_setting(draw: random.Random) -> Prompt:
    ports = dict(zip(_TOWNS, draw.sample(range(2000, 9000), len(_TOWNS)), strict=True))
    files = {
        f"conf/{draw.randint(1, 4)}/{port % 97}-{number}.ini": f"# port = 80\nname = {town}\n"
        f"port = {port}\n"
        for number, (town, port) in enumerate(ports.items())
    }
    town = draw.choice(_TOWNS)
    return _question(f"Which port does the service {town} use? See conf/.", files, ports[town])


def rename_files(draw: random.Random) -> Prompt:
    names = [f"{town} {draw.randint(1, 99)}" for town in sorted(draw.sample(_TOWNS, 4))]
    files = {f"photos/{name}.JPG": f"{name}\n" for name in names}
    wanted = [f"photos/{name.lower().replace(' ', '-')}.jpg" for name in names]
    return Prompt(
        prompt="Rename the files in photos/ to lower case, with hyphens in place of spaces.",
        files=files,
        check=_prints(f"cat {' '.join(wanted)}; ls photos | wc -l", "\n".join([*names, "4"])),
    )


def merge_lists(draw: random.Random) -> Prompt:
    lists = [draw.sample(range(1, 150), 40) for _ in range(3)]
    files = {f"ids-{n}.txt": "".join(f"{i}\n" for i in ids) for n, ids in enumerate(lists)}
    wanted = "\n".join(map(str, sorted(set(itertools.chain(*lists)))))
    text = "Merge the ids-*.txt files into all.txt: each id once, one a line, the smallest first."
    return Prompt(prompt=text, files=files, check=_prints("cat all.txt", wanted))


def mend_a_script(draw: random.Random) -> Prompt:
    size = draw.randint(3, 50)
    script = f"import sys\n\nitems = int(sys.argv[1])\nprint(items // {size} + 1)\n"
    counts = [0, size, *(draw.randint(1, 999) for _ in range(4))]
    trials = "; ".join(f"python3 -I pages.py {count}" for count in counts)
    return Prompt(
        prompt=f"pages.py should print how many pages of {size} its argument's items fill, but it "
        "is sometimes one too high. Mend it.",
        files={"pages.py": script},
        check=_prints(trials, "\n".join(str(-(-count // size)) for count in counts)),
    )


KINDS = (
    count_errors, sum_a_column, busiest_town, find_a_setting, rename_files, merge_lists,
    mend_a_script,
)  # fmt: skip


def generated_tasks(count: int, seed: int = 0) -> Iterator[Prompt]:
    for number, kind in zip(range(count), itertools.cycle(KINDS)):
        task = kind(random.Random(f"{seed}:{number}"))
        yield Prompt(**task.model_dump(), kind=kind.__name__)
