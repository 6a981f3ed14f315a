"""Reading photo files and sidecars: pixels, digests, fingerprints and keywords."""
