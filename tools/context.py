"""What a running tool can see and do beyond its arguments."""

from typing import Any, Generic, Protocol, TypeVar

from .call import ToolCall

T = TypeVar("T")


class Control(Protocol):
    """The run behind a context. Each member may be used from any thread."""

    def should_stop(self) -> bool: ...
    def progress(self, value: Any) -> None: ...
    def end_conversation(self, force: bool) -> None: ...


class ToolContext(Generic[T]):
    """Given to a tool that has a parameter of this type. The model never sees that parameter.

    To test a tool as a plain function, pass it `ToolContext(state)`.
    """

    def __init__(
        self,
        state: T,
        call: ToolCall | None = None,
        _control: Control | None = None,
        *,
        session: Any = None,
    ) -> None:
        self.state = state
        """What the application passed to `connect` as `state`."""
        self.call = call or ToolCall("", "", {})
        self.session: Any = session
        """The `Session` that the call is part of."""
        self._control = _control

    @property
    def cancelled(self) -> bool:
        """Whether the tool should stop. A sync tool cannot be stopped, so a long one checks."""
        return self._control is not None and self._control.should_stop()

    def progress(self, value: Any) -> None:
        """Tell the model how a background tool is doing, without making it speak."""
        if self._control:
            self._control.progress(value)

    def end_conversation(self, force: bool = False) -> None:
        """Close the session once the model's reply to this call has played.

        A user who speaks before then keeps the call. With `force`, they are not listened to.
        """
        if self._control:
            self._control.end_conversation(force)
