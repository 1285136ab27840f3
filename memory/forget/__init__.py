"""What is to be forgotten, and the record of it."""
