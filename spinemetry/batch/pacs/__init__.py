"""Query a PACS, screen what it finds and store the reports back. Needs pynetdicom."""
