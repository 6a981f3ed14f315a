"""The `learned` rule: kernel ridge regression for words, and multiple-instance learning for their regions.

Per-fold arrays have `fold_count + 1` *fits*: fit i excludes the photos of fold i, and the last uses all
photos. A training photo is always scored by the fit that excludes it. A keyword *entry* is one nonzero of
the photo × word matrix, in CSR order.
"""
