"""OpenAI Realtime, where the client edits a list of items and asks for each reply.

`reading.py` checks each event against `fields.py`, and `conversation.py` acts on it: on the
session's `settings.py`, the microphone's `buffer.py` or the list in `items.py`. A `response.py`
runs the model and streams what it makes through `output.py`. Most errors leave the socket open.
"""
