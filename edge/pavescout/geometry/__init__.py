"""Camera models, coordinate frames, polylines, polygons and least squares, without I/O."""
