"""People, their accounts and their rights."""
