"""Writers for result files, tables, label maps, XMP sidecars and figures."""
