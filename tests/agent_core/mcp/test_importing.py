import json

import pytest

from agent_core.mcp.importing import parse_servers, read_servers, save_servers
from agent_core.mcp.settings import McpSettings, ServerSettings, expand
from config.errors import KeryxError
from config.home import Home
from config.settings import Config
from tests.agent_core.mcp.using import keryx_mcp

FILES = '"files": {"command": "npx", "args": ["-y", "files"], "env": {"PORT": "80"}}'
PLAIN = ServerSettings(command="npx", args=("-y", "files"), env={"PORT": "80"})


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{{FILES}}}, "theme": "dark"}}',
        f'{{"servers": {{{FILES}}}, "inputs": []}}',
        f'{{"mcp": {{"servers": {{{FILES},}},}}}} // mine',
        f'```json\n{{"mcp_servers": {{{FILES}}}}}\n```',
        f'"mcpServers": {{{FILES}}}',
        f"{FILES},",
        FILES.replace(" ", "\xa0"),
        FILES.join("{}").replace('"', "“"),
        '{"files": {"type": "stdio", "command": "npx -y files", "env": {"PORT": 80}}}',
        '{"mcp": {"files": {"command": ["npx", "-y", "files"], "environment": {"PORT": "80"}}}}',
    ],
)
def test_the_usual_spellings_read_alike(text):
    imported = parse_servers(text)
    assert (imported.servers, imported.notes) == ({"files": PLAIN}, [])


def test_an_escaped_emoji_is_one_character():
    text = json.dumps({"a": {"command": "x", "description": "🙂"}})
    assert parse_servers(text).servers["a"].description == "🙂"


def test_what_changes_on_the_way_in_is_said():
    entry = {"url": "https://example.org/sse", "disabled": True, "timeout": 60_000}
    entry |= {"autoApprove": ["a"], "headers": {"X": "${input:key}"}, "tools": {"include": ["a"]}}
    imported = read_servers({"My Server!": entry, "app": {"command": "/opt/My App/run"}})
    server = imported.servers["My-Server"]
    assert (server.transport, server.enabled, server.timeout) == ("sse", False, 60)
    assert (server.include, imported.servers["app"].command) == (("a",), "/opt/My App/run")
    renamed, dropped, unfilled = imported.notes
    assert ("My-Server" in renamed, "autoApprove" in dropped, "input:key" in unfilled) == (
        True,
    ) * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('{"a": {\n"command" "x"}}', "line 2"),
        ("[" * 5000, "not valid JSON"),
        ('{"mcpServers": {}}', "names no MCP server"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "Duplicate"),
        ('{"a-b": {"command": "x"}, "A_B": {"command": "y"}}', "Two servers"),
        ('{"a": {"command": "x", "url": "https://example.org"}}', "either a `command` or a `url`"),
        ('{"a": {"url": "example.org"}}', "must start with http"),
        ('{"a": {"command": "x", "env": []}}', "a.env is not valid"),
        ('{"a": {"url": "https://example.org", "headers": {"X": "é"}}}', "printable ASCII"),
        ('{"a": {"command": "x"}, "b": 3}', "b is not an object"),
    ],
)
def test_bad_input_names_its_cause(text, cause):
    with pytest.raises(KeryxError, match=cause):
        parse_servers(text)


@pytest.mark.parametrize(
    "tail", ["s/SECRET0001aB3dE5fG7hI9/mcp", "mcp?id=SECRET0001-4c1e-9b7a-55aa"]
)
def test_a_key_in_an_address_leaves_config_toml(tmp_path, tail):
    url, plain = f"https://example.org/{tail}", "https://example.org/v1/mcp"
    given = {"a": {"url": url}, "b": {"command": "npx", "args": [url]}, "c": {"url": plain}}
    save_servers(Config(home := Home(tmp_path), {}), read_servers(given).servers)

    assert "SECRET0" not in home.settings_file.read_text()
    assert plain in home.settings_file.read_text()
    assert list(Config(home, {}).dotenv.values()) == [url, url]


def test_secrets_leave_config_toml_and_come_back_whole(tmp_path):
    given = {
        "db": {
            "command": "run",
            "args": [
                "postgres://me:SECRET0001@db/x",
                "--api-key",
                "SECRET0002",
                "--token=SECRET0003",
            ],
            "env": {"GITHUB_PAT": "SECRET0004 $x\"'", "PATH": "/bin"},
        },
        "web": {
            "url": "https://example.org/mcp?apiKey=SECRET0005",
            "headers": {"Authorization": "Bearer SECRET0006"},
        },
    }
    save_servers(Config(Home(tmp_path), {}), read_servers(given).servers)
    config = Config(Home(tmp_path), {})
    assert "SECRET0" not in config.home.settings_file.read_text()
    assert config.secrets.mask_known("SECRET0006") == "[secret]"
    db, web = config.read(McpSettings).servers.values()
    stored = [*db.args, db.env["GITHUB_PAT"], web.url, *web.headers.values()]
    assert [expand(config, "", text) for text in stored] == [
        *given["db"]["args"],
        given["db"]["env"]["GITHUB_PAT"],
        given["web"]["url"],
        "Bearer SECRET0006",
    ]
    assert db.env["PATH"] == "/bin"


async def test_add_list_and_remove_keep_the_rest_of_the_settings(idle_world, capsys):
    world = idle_world
    world.home.settings_file.write_text("# Mine\nmax_steps = 9\n")
    (file := world.root / "mcp.json").write_text(FILES.join("{}"), encoding="utf-16")
    await keryx_mcp(world, "add", file)
    await keryx_mcp(world, "add", "git", "-e", "TOKEN=0123456789", "--", "uvx", "git", "-r", "x")
    with pytest.raises(KeryxError, match="Pass --yes"):
        await keryx_mcp(world, "add", "git", "https://example.org/mcp")
    with pytest.raises(KeryxError, match="too alike"):
        await keryx_mcp(world, "add", "GIT", "https://example.org/mcp")
    capsys.readouterr()
    await keryx_mcp(world, "list", "--json")
    listed = [(item["name"], item["target"]) for item in json.loads(capsys.readouterr().out)]
    assert listed == [("files", "npx -y files"), ("git", "uvx git -r x")]
    await keryx_mcp(world, "remove", "git")
    assert world.config.read(McpSettings).servers == {"files": PLAIN}
    assert world.config.dotenv == {}
    assert world.home.settings_file.read_text().startswith("# Mine\nmax_steps = 9\n")
