"""Whether the session's tokens are spent."""

from ..errors import ConfigurationError
from ..memory import Memory
from .plan import Policies


def require_budget(agent: Policies, memory: Memory, wall_time: float) -> None:
    if (budget := agent.token_budget) and memory.usage.total_tokens >= budget:
        raise ConfigurationError(
            f"This session has used {memory.usage.total_tokens:,} tokens, so its token_budget"
            f" of {budget:,} is spent. Raise the budget, or start a new session."
        )
