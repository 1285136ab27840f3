"""Starting, stopping, finding and resuming conversations."""
