"""Hearing, speaking, seeing and drawing. Codecs and models run in short-lived child processes."""
