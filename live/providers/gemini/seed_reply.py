"""The reply that history draws when it is sent as a whole turn. Nobody is to hear it.

Input waits for its end, or its answer would be mixed up with it.
"""

from .router import Response, Router

LONGEST_WAIT = 5.0


class SeedReply:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._response: Response | None = None
        self._wait_until = 0.0

    @property
    def awaited(self) -> bool:
        response = self._response
        return response is not None and not response.ended and response in self._router.live

    def expect(self, now: float) -> None:
        self._response = self._router.expect(None, now)
        self._wait_until = now + LONGEST_WAIT

    def tick(self, now: float, *, input_waits: bool) -> None:
        if self._response and input_waits and now > self._wait_until:
            if self.awaited and not self._response.begun:
                self._router.close(self._response, now)
            self._response = None
