"""Moving in from Hermes Agent or OpenClaw. Each is read as an `ImportedHome`, then stored."""
