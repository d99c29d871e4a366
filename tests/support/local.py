"""Speech and answers from the real local models, for tests marked `real`.

Loading `LocalModel()` takes about ten seconds and 2 GB, so let one test, or one module-scoped
fixture, ask several questions. The first use downloads 3.8 GB.
"""

from dataclasses import dataclass

import numpy as np
import soxr

from antiphon.server.local import synthesize
from antiphon.server.model import Call, Speech


def to_16khz(pcm):
    return soxr.resample(np.frombuffer(pcm, "<i2"), 24_000, 16_000).tobytes()


async def spoken(*texts):
    """Each text in the user's voice, as 16 kHz mono PCM16."""
    return [to_16khz(pcm) for pcm in await synthesize(texts)]


@dataclass
class Answer:
    speech: list[Speech]
    calls: list[Call]

    @property
    def text(self):
        return "".join(piece.text for piece in self.speech)


async def answer(model, prompt):
    pieces = [piece async for piece in model.reply(prompt)]
    return Answer(
        [piece for piece in pieces if isinstance(piece, Speech)],
        [piece for piece in pieces if isinstance(piece, Call)],
    )
