"""From a CT or a mask to outlined, named vertebrae."""
