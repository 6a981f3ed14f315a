"""The heading, the mask editor's bars and the caption around the photo views."""
