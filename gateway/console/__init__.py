"""What subcommands share: flags, listings, questions and the loading of settings."""
