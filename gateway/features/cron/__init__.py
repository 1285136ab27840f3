"""Jobs: work that runs on a schedule or a webhook, with nobody there."""
