"""Takes what a person wants forgotten out of everything."""
