"""The terminal's side of a chat: its link to a gateway, and what it draws."""
