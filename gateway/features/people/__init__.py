"""How people join, link their accounts and leave."""
