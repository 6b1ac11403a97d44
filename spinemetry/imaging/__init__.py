"""CT volumes and radiographs with their geometry, and reading them from files."""
