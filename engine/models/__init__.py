"""The rules that map features to word scores, and their fitted parameters. No photo I/O and no colors."""
