import pytest
from skills_ref import read_properties, validate

from memory.skills.folders import read_folder, write_folder
from memory.skills.format import Package, SkillError, read_card, strict

HERMES = """---
name: Release_Ledgerd.v2
description: >
  Cut a release.
  Use when tagging --- or shipping: "now".
version: 1.10
platforms: [macos, linux]
required_environment_variables:
  - name: CARGO_TOKEN
    prompt: Your token
metadata:
  hermes:
    tags: [rust, release]
    requires_toolsets: [terminal]
    fallback_for_tools:
      - web_search
---
Body
"""
OPENCLAW = """---
name: weather
description: Use when: it rains
metadata: {"openclaw": {"os": ["darwin"], "requires": {"bins": ["curl"], "env": ["W_KEY"]}}}
---
Body
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = "\n--- \nname: cafe\ndescription: Use when: café\n---\nOne\n\n---\n\nTwo\n"
    (tmp_path / "skill.md").write_bytes(text.replace("\n", newline).encode(encoding))
    package = read_folder(tmp_path)
    card = read_card(package.text, "other")
    assert (card.name, card.description, card.error) == ("cafe", "Use when: café", "")
    assert package.body == "One\n\n---\n\nTwo"


@pytest.mark.parametrize("text", [HERMES, HERMES.replace("version: 1.10", "version: a: b")])
def test_hermes_conditions_are_read_even_from_invalid_yaml(text):
    assert read_card(text, "x").lists == {
        "platforms": ("macos", "linux"),
        "requires-toolsets": ("terminal",),
        "requires-env": ("CARGO_TOKEN",),
        "fallback-for-tools": ("web_search",),
        "tags": ("rust", "release"),
    }


def test_openclaw_conditions_are_read():
    assert read_card(OPENCLAW, "x").lists == {
        "platforms": ("macos",),
        "requires-env": ("W_KEY",),
        "requires-programs": ("curl",),
    }


@pytest.mark.parametrize("text", [HERMES, OPENCLAW])
def test_a_loose_skill_is_exported_valid_and_keeps_its_meaning(tmp_path, text):
    card = read_card(text, "x")
    exported = strict(Package(text), card.name)
    write_folder(tmp_path / card.name, exported)
    assert validate(tmp_path / card.name) == []
    assert read_properties(tmp_path / card.name).description == card.description
    assert read_card(exported.text, "x") == card
    assert strict(exported, card.name) == exported


@pytest.mark.parametrize("path", ["../x", "/etc/x", "a/../../x", "a\\b", ".git/config", "SKILL.md"])
def test_a_support_file_stays_inside_its_skill(path):
    with pytest.raises(SkillError):
        Package("", {path: b""}).check()


def test_a_skill_is_taken_up_to_each_limit_and_no_further():
    def files(count, size):
        return dict.fromkeys(map(str, range(count)), bytes(size))

    for largest, beyond in (
        (Package("a" * 100_000), Package("a" * 100_001)),
        (Package("", files(1000, 0)), Package("", files(1001, 0))),
        (Package("", files(1, 2**23)), Package("", files(1, 2**23 + 1))),
        (Package("", files(20, 2**20)), Package("", files(21, 2**20))),
        (Package("", {"a" * 200: b""}), Package("", {"a" * 201: b""})),
        (Package("", {"a/" * 249 + "aa": b""}), Package("", {"a/" * 250 + "a": b""})),
    ):
        largest.check()
        with pytest.raises(SkillError):
            beyond.check()


def test_a_long_name_or_description_is_cut_and_huge_frontmatter_is_an_error():
    card = read_card(f"---\nname: {'a' * 65}\ndescription: {'b' * 1025}\n---\n", "x")
    assert (len(card.name), len(card.description)) == (64, 1024)
    error = read_card(f"---\ndescription: {'b' * 20_000}\n---\n", "x").error
    assert "over 20,000 characters" in error
