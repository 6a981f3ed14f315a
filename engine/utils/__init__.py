"""General-purpose helpers: errors, validation, atomic writes, caching, parallelism and array operations."""
