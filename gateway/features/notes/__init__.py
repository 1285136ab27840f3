"""/memory and /why."""
