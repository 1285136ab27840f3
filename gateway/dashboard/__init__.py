"""`keryx dashboard`: the owner's records on a web page, served by a process of its own."""
