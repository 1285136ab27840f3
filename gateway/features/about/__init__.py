"""/help, /status and /whoami."""
