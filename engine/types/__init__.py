"""The data types that all packages share. They do no photo I/O."""
