"""The error that every interface shows to the user as it stands."""


class RefusalError(Exception):
    """A request that cannot be met. The message names the cause and the remedy in a line or two."""
