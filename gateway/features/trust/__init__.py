"""/trust and `keryx trust`: the person vouches for a file, a folder or a host."""
