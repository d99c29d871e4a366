"""The `antiphon` command.

`main.py` gathers the commands. A command's module holds its flags and help, and imports what does
the work only when it is run, so that `--help` loads no NumPy, pydantic or socket library. The two
that hold a conversation, `talk` and `demo`, run it through `conversation.py` and show it with
`views/`.
"""
