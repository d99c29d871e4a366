"""What can go wrong with a model."""


class ModelError(Exception):
    """A model could not be fetched or prepared. The message says what to do."""
