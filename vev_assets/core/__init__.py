"""Types, hashing and errors. Imports nothing else of ours."""
