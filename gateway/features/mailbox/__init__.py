"""The owner's own mailbox, as tools."""

from config.plugins import Plugin, lazy
from connectors.mailbox import MailboxSettings
from gateway.features.contract import Feature

PLUGIN: Plugin[object, Feature] = Plugin(
    "Search, read, file and write the owner's mail",
    lazy("gateway.features.mailbox.tools:Mailbox"),
    (MailboxSettings,),
    enabled=lambda config: "imap_host" in config.found(MailboxSettings),
    asks=("address", "password", "imap_host", "smtp_host"),
    check=lazy("gateway.features.mailbox.tools:check"),
)
