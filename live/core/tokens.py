"""A guess at sizes in tokens, for as long as the service has not reported them."""

CHARACTERS_PER_TOKEN = 4
AUDIO_TOKENS_PER_SECOND = 25


def estimate_tokens(text: str) -> int:
    # Bytes, not characters: scripts that need more bytes need more tokens too.
    return -(-len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN)
