class ToolError(Exception):
    """A tool cannot be defined, reached or run.

    Raise it inside a tool to give the model exactly this message. Of any other exception the
    model is told only the type, since a message can quote a key or a customer's record.
    """
