"""The pyqtgraph views inside the plot widgets. Import them only once `PyqtgraphLoader` has finished."""
