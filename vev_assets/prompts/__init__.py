"""The text that a model is asked."""
