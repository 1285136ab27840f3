"""One turn: its next step, its prompt, and its tool calls."""
