"""Export of suggestions and review decisions to XMP sidecars. Photo files are never modified.

`write` batches, logs and writes; `plan` decides which of a photo's sidecars change; `update` edits one
in memory, using `photo_metadata` and the `xmp_*` modules.
"""

from engine.export.sidecars.plan import SidecarChange
from engine.export.sidecars.write import remove_predictions, write_decisions, write_sidecars

__all__ = ["SidecarChange", "remove_predictions", "write_decisions", "write_sidecars"]
