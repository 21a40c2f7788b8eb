"""Index a training corpus, and find benchmark images in it."""
