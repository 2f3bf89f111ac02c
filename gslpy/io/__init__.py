"""Archives, data directories, manifests, labels and phone sets."""
