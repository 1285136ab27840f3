"""Training data: exports of the journal, batch runs and rollouts for reinforcement learning."""
