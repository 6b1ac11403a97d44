"""3D Slicer without its application: the real libraries from slicer-core, and stand-ins for the Qt layer.

The scene, nodes, logics, `slicer.util`, slice rendering and mouse handling are Slicer's own.
"""
