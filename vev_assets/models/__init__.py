"""Requests in, predictions out. Runs with torch, torchvision, transformers and Pillow alone."""
