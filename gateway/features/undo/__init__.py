"""Shows what turns did to files, and takes turns back."""
