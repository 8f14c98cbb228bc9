"""The atlas command: thin calls into the Python API."""
