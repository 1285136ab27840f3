"""Training data: consent, feedback, and `keryx trajectories`, `batch` and `atropos`."""
