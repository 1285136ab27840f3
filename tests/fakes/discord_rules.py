"""What Discord refuses in a request's body. `tests.specs` holds these to its OpenAPI spec."""

import re

INVALID, EMPTY = (50035, "Invalid Form Body"), (50006, "Cannot send an empty message")
_MESSAGE = {"allowed_mentions", "attachments", "components", "content", "embeds", "flags"}
_MESSAGE |= {"tts"}  # discord.py sends it with an edit too, where Discord ignores it.
_NEW_MESSAGE = _MESSAGE | {"enforce_nonce", "message_reference", "nonce"}


def refusal(method, path, body):
    """The error's code and text, or None. `path` is a list, such as ["channels", "1", "typing"]."""
    try:
        match method, path:
            case ("POST", ["channels", _, "messages"]) | ("PATCH", ["channels", _, "messages", _]):
                keeps_its_text = method == "PATCH" and "content" not in body
                if not (
                    keeps_its_text or (body.get("content") or "").strip() or body.get("attachments")
                ):
                    return EMPTY
                valid = _is_message(body, _NEW_MESSAGE if method == "POST" else _MESSAGE)
            case "POST", ["channels", *_, "threads"]:
                minutes = body.get("auto_archive_duration", 60)
                valid = _within(body["name"], 100) and minutes in (60, 1440, 4320, 10080)
            case "PUT", ["applications", _, "commands"]:
                names = {command["name"] for command in body}
                valid = len(body) == len(names) <= 100 and all(map(_is_command, body))
            case "POST", ["interactions", _, _, "callback"]:
                said = body["type"] == 4 and _within(body["data"]["content"], 2000)
                valid = said or body["type"] == 6
            case _:
                valid = True
    except (KeyError, TypeError):
        valid = False
    return None if valid else INVALID


def _within(text, most, least=1):
    return isinstance(text, str) and least <= len(text.encode("utf-16-le")) // 2 <= most


def _is_message(body, fields):
    rows = body.get("components") or ()
    buttons = [button for row in rows for button in row["components"]]
    mentions = (body.get("allowed_mentions") or {}).get("parse", ())
    return (
        body.keys() <= fields
        and _within(body.get("content") or "", 2000, 0)
        and _within(body.get("nonce", ""), 25, 0)
        and len(body.get("attachments", ())) <= 10
        and all("id" in f and _within(f["filename"], 1024) for f in body.get("attachments", ()))
        and "message_id" in body.get("message_reference", {"message_id"})
        and set(mentions) <= {"everyone", "roles", "users"}
        and len(rows) <= 5
        and all(row["type"] == 1 and 1 <= len(row["components"]) <= 5 for row in rows)
        and all(map(_is_button, buttons))
        and len({button["custom_id"] for button in buttons}) == len(buttons)
    )


def _is_button(button):
    is_kind = button["type"] == 2 and button["style"] in (1, 2, 3, 4)
    return is_kind and _within(button["label"], 80) and _within(button["custom_id"], 100)


def _is_command(command):
    options = command.get("options", ())
    return (
        all(map(_is_named, [command, *options]))
        and len(options) <= 25
        and all(option["type"] in range(1, 12) for option in options)
        and set(command.get("contexts", ())) <= {0, 1, 2}
        and set(command.get("integration_types", ())) <= {0, 1}
    )


def _is_named(item):
    name = item["name"]
    descriptions = [item["description"], *(item.get("description_localizations") or {}).values()]
    fit = all(_within(description, 100) for description in descriptions)
    return re.fullmatch(r"[\w-]{1,32}", name) and name.islower() and fit
