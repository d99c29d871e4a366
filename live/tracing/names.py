"""Every name that a backend sees.

The `gen_ai` conventions are still changing, and the constants in OpenTelemetry's own package are an
older set. So they are spelled here and nowhere else. What they have no name for is `antiphon.*`.
"""

from typing import NamedTuple

SCOPE = "antiphon"

# The switch for words, and whether each of its values puts them on spans and in events.

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CAPTURE_MODES = {
    "NO_CONTENT": (False, False),
    "SPAN_ONLY": (True, False),
    "EVENT_ONLY": (False, True),
    "SPAN_AND_EVENT": (True, True),
}

# Spans and log events.

INVOKE_AGENT = "invoke_agent"
INFERENCE = "realtime_inference"
EXECUTE_TOOL = "execute_tool"
TURN = "antiphon.turn"
RECONNECT = "antiphon.reconnect"
FAILOVER = "antiphon.failover"

CONNECTION_STARTED = "gen_ai.client.realtime_session.started"
CONNECTION_ENDED = "gen_ai.client.realtime_session.ended"
INFERENCE_DETAILS = "gen_ai.client.inference.operation.details"
TURN_DETAILS = "antiphon.turn.details"

# Attributes.

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
MODEL = "gen_ai.request.model"
ADDRESS = "server.address"
PORT = "server.port"
ERROR = "error.type"
CONVERSATION = "gen_ai.conversation.id"
CONNECTION = "gen_ai.realtime_session.id"
AGENT = "gen_ai.agent.name"
OUTPUT_TYPE = "gen_ai.output.type"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
MODALITY = "gen_ai.token.modality"
TOOL = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
CALL_ID = "gen_ai.tool.call.id"
TRANSFER_TARGET = "gen_ai.transfer.target.name"
TRANSFER_MODE = "gen_ai.transfer.mode"

PREVIOUS_AGENT = "antiphon.agent.previous"
CLOSE_REASON = "antiphon.close.reason"
CALL_STATUS = "antiphon.tool.status"
TURN_ID = "antiphon.turn.id"
TURN_INPUT = "antiphon.turn.input"
TURN_OUTCOME = "antiphon.turn.outcome"
TURN_DELAY = "antiphon.turn.delay"
INTERRUPTED_BY = "antiphon.turn.interrupted_by"
GUARD = "antiphon.guard.name"
CAUSE = "antiphon.cause"
RESUMED = "antiphon.reconnect.resumed"
PREVIOUS_PROVIDER = "antiphon.failover.previous.provider"
PREVIOUS_ADDRESS = "antiphon.failover.previous.address"

# Attributes that hold words.

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
TOOL_DESCRIPTION = "gen_ai.tool.description"
CALL_ARGUMENTS = "gen_ai.tool.call.arguments"
CALL_RESULT = "gen_ai.tool.call.result"

# Their values.

OPENAI, AZURE, XAI = "openai", "azure.ai.openai", "x_ai"
GEMINI, VERTEX = "gcp.gemini", "gcp.vertex_ai"
SPEECH, TEXT = "speech", "text"
FUNCTION = "function"
PASS_CONTROL = "pass_control"
OTHER = "_OTHER"
MODALITIES, UNKNOWN_MODALITY = ("text", "audio", "image"), "unknown"
STOP, TOOL_CALL, INTERRUPTED, FAILED = "stop", "tool_call", "interrupted", "error"
LIMITS = {"max_output_tokens": "length", "content_filter": "content_filter"}
"""The finish reason for each of a service's own reasons that is no fault."""

# Tokens. A count has the same ending as an attribute and as a counter.

INPUT_TOKENS = "input_tokens"
OUTPUT_TOKENS = "output_tokens"
CACHED_TOKENS = "cache_read.input_tokens"
REASONING_TOKENS = "reasoning.output_tokens"


def usage(count: str, modality: str | None = None) -> str:
    return f"gen_ai.usage.{modality}.{count}" if modality else f"gen_ai.usage.{count}"


# Metrics.


class Metric(NamedTuple):
    name: str
    unit: str
    description: str
    buckets: tuple[float, ...] = ()
    """A counter has none."""


_SECONDS = tuple(0.01 * 2**power for power in range(14))
_TOKENS = tuple(4**power for power in range(14))
_CALL_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200)
_DELAYS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10, 30)
_CLIENT = "gen_ai.client.inference"

INFERENCE_DURATION = Metric(f"{_CLIENT}.duration", "s", "Length of a generation", _SECONDS)
TIME_TO_FIRST_CHUNK = Metric(
    f"{_CLIENT}.time_to_first_chunk", "s", "From a request to its first output", _SECONDS
)
TIME_PER_CHUNK = Metric(
    f"{_CLIENT}.time_per_output_chunk", "s", "From one piece of output to the next", _SECONDS
)
TOKENS_USED = {
    count: Metric(f"{_CLIENT}.usage.{count}", "{token}", "Tokens billed")
    for count in (INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS, REASONING_TOKENS)
}
TOKENS_PER_GENERATION = {
    count: Metric(f"{_CLIENT}.operation.{count}", "{token}", "Tokens of a generation", _TOKENS)
    for count in (INPUT_TOKENS, OUTPUT_TOKENS)
}
TOOL_DURATION = Metric("gen_ai.execute_tool.duration", "s", "Length of a tool's run", _SECONDS)
AGENT_DURATION = Metric(
    "gen_ai.invoke_agent.duration", "s", "Time for which an agent had the call", _CALL_SECONDS
)
DELAY = Metric(TURN_DELAY, "s", "From the end of the user's input to the first sound", _DELAYS)
BARGE_INS = Metric("antiphon.barge_ins", "{barge_in}", "Times that speech cut a reply")
RECONNECTS = Metric("antiphon.reconnects", "{reconnect}", "Times that a connection was replaced")
FAILOVERS = Metric("antiphon.failovers", "{failover}", "Moves to another endpoint")
