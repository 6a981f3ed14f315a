"""Embeddings as a NumPy archive, and a projection as CSV."""

import io
from pathlib import Path

import numpy as np

from engine.analysis.embeddings import Embeddings
from engine.analysis.scatter import Scatter
from engine.export.destination import encode_csv, write_table
from engine.export.results import check_csv
from engine.regions.regions import list_segments
from engine.utils.errors import RegionlensError
from engine.utils.validation import check_type, parse_path


def write_embeddings(embeddings: Embeddings, path: Path | str, *, overwrite: bool = False) -> None:
    """Write `embeddings` to the .npz file `path`, which `numpy.load` reads without pickle.

    It holds `vectors` and `images`; for segments also `levels` and `segments`, which describe the second
    axis of `vectors`; and under `paper` also `words` and `word_vectors`.

    Args:
        overwrite: Replace a file that regionlens did not write, or that was changed since.
    """
    check_type("embeddings", embeddings, Embeddings)
    path = parse_path("path", path)
    if path.suffix.lower() != ".npz":
        raise RegionlensError(f"Cannot save embeddings as {path}: end its name with .npz.")
    check_csv(path, overwrite=overwrite)  # Both formats are protected by a recorded checksum.
    arrays = {"vectors": embeddings.vectors, "images": np.array([photo.name for photo in embeddings.photos])}
    if embeddings.vectors.ndim == 3:
        arrays["levels"], arrays["segments"] = np.transpose(list_segments(embeddings.levels))
    if embeddings.word_vectors is not None:
        arrays |= {"words": np.array(embeddings.vocabulary), "word_vectors": embeddings.word_vectors}
    stream = io.BytesIO()
    save_arrays = np.savez_compressed if embeddings.vectors.dtype == bool else np.savez
    save_arrays(stream, **arrays)  # type: ignore[arg-type]
    write_table(path, stream.getvalue())


def write_scatter_csv(scatter: Scatter, path: Path | str, *, overwrite: bool = False) -> None:
    check_csv(path, overwrite=overwrite)
    header, *rows = scatter.list_rows()
    write_table(path, encode_csv(header, rows))
