"""Topics, levels, batches and errors: the words that every layer shares."""
