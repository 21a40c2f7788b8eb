"""The settings file, and each step of the graph as a plain function."""
