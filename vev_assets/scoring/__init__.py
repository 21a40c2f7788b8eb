"""Read one reply and score it."""
