"""Photo retrieval by text or by example, and vocabulary proposals for a dataset."""
