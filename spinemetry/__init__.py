"""Vertebral fracture screening in CT, and Cobb angles on radiographs."""
