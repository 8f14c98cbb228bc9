"""The atlas folder on disk."""
