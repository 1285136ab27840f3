"""`keryx knowledge`: the folders of documents that recall searches."""
