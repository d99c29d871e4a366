"""Antiphon beside a bare socket and other libraries, on Gemini Live and on OpenAI Realtime."""
