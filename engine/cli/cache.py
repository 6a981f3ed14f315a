"""`regionlens cache`: show or clear the cache."""

import argparse

from engine.cli.shared import open_cache


def run_command(args: argparse.Namespace) -> None:
    cache = open_cache(args)
    if args.clear:
        cache.clear_entries()
    size_mb, max_mb = cache.get_size_bytes() / 1e6, cache.max_bytes / 1e6
    print(f"{cache.database_path}: {size_mb:,.1f} MB of at most {max_mb:,.0f} MB")
