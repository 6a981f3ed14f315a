"""Plot widgets. Only `views` imports pyqtgraph, which `loader` imports after the first paint."""
