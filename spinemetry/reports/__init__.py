"""From results to JSON, CSV, HTML and DICOM."""
