"""Estimates to JSON, Markdown and the terminal. Computes no statistics."""
