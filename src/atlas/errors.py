"""The error that users are meant to read."""


class AtlasError(Exception):
    """A problem that the user can fix. The message names the file, the record and the remedy."""
