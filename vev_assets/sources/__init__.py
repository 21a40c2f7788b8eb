"""Downloads, file readers, and images by content hash."""
