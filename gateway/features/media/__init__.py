"""Voice notes and images, in and out."""
