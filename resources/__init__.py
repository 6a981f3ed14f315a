"""Bundled resources. `engine.utils.resource_paths` defines their directories."""
