"""`antiphon demo`: its flags and help. `demo_run.py` carries them out."""

from typing import Annotated

from typer import Option


def demo(
    quick: Annotated[
        bool, Option("--quick", help="Use a scripted model, which needs no download.")
    ] = False,
    mic: Annotated[bool, Option("--mic", help="Do the interrupting yourself.")] = False,
) -> None:
    """Hear a conversation with a tool call, an "mm-hm" and a barge-in.

    A synthesised user talks to the local models. While the chat model is still downloading, the
    call plays first with scripted replies. It is left in ./antiphon-demo.
    """
    from .demo_run import run

    run(quick=quick, mic=mic)
