"""Windows, vector search, evidence channels and their fusion."""
