"""What can go wrong with a model."""

import errno


class ModelError(Exception):
    """A model could not be fetched or prepared. The message says what to do."""


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
