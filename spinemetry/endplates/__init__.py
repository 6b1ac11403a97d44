"""From a radiograph to checked endplates, and from those to Cobb and wedge angles."""
