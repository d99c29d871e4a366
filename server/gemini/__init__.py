"""Gemini Live, where input draws a reply by itself, every error is a close, and handles resume.

`reading.py` checks each message against `fields.py`. `conversation.py` acts on it, finds utterances
with `activity.py`, runs each `reply.py`, and keeps what a handle restores in `memory.py`.
"""
