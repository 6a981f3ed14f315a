"""Input handling on a photo view. To add a tool, subclass `Tool` and list it in `ToolDispatcher`."""
