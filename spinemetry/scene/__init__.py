"""Results as nodes of a 3D Slicer scene, and the panels of the three modules. Here alone, points are RAS."""
