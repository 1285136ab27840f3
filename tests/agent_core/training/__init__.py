import json

from gateway.cli import build_parser


async def keryx(world, *words):
    """A subcommand's exit code, in this process."""
    words = list(map(str, words))
    args = build_parser(words[:1]).parse_args(words)
    return await args.run(args, world.config)


def read_rows(path):
    return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


async def exported(world, *flags):
    await keryx(world, "trajectories", "export", "-o", out := world.root / "out.jsonl", *flags)
    return read_rows(out)
