class UsageError(Exception):
    """The command line or a file it names is wrong. Nothing has been run."""


class MemfitError(Exception):
    """memfit itself cannot go on."""
