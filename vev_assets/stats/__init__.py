"""Summarise many scored items: metrics, and intervals by cluster bootstrap."""
