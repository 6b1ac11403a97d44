"""From outlines to heights, grades, attenuation and a verdict."""
