"""The fast path: each image is encoded once, and the questions on it share its prefix in the language model."""
