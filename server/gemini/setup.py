"""What a connection asked for, and the service's reasons to refuse it."""

import re

from ..dialect import Json
from ..errors import Refusal
from ..model import Declaration
from .reading import read, unknown_name
from .refusals import invalid_argument

_VOICES = re.compile(
    "Achernar|Achird|Algenib|Algieba|Alnilam|Aoede|Autonoe|Callirrhoe|Charon|Despina|Enceladus|"
    "Erinome|Fenrir|Gacrux|Iapetus|Kore|Laomedeia|Leda|Orus|Puck|Pulcherrima|Rasalgethi|Sadachbia|"
    "Sadaltager|Schedar|Sulafat|Umbriel|Vindemiatrix|Zephyr|Zubenelgenubi",
    re.IGNORECASE,
)
_BLOCKS_BY_DEFAULT = re.compile(r"-(2\.\d|3\.1)-")


class Setup:
    def __init__(self, message: Json, path: str) -> None:
        kind, body = read(message, vertex=None)
        self.model: str = body.get("model", "")
        if kind != "setup" or not self.model:
            raise invalid_argument()
        self.vertex = self.model.startswith(("projects/", "publishers/"))
        read(message, vertex=self.vertex)
        if "proactivity" in body and ".v1beta." in path:
            raise unknown_name("proactivity", "setup")
        self._check_generation(body.get("generationConfig", {}))

        realtime = body.get("realtimeInputConfig", {})
        self.detection: Json = realtime.get("automaticActivityDetection", {})
        self.interrupts: bool = realtime.get("activityHandling") != "NO_INTERRUPTION"
        resumption = body.get("sessionResumption", {})
        self.handle: str = resumption.get("handle", "")
        self.transparent: bool = resumption.get("transparent", False)
        self.seeds: bool = body.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        compression = body.get("contextWindowCompression", {})
        self.trigger_tokens: int | None = compression.get("triggerTokens")
        self.target_tokens: int | None = compression.get("slidingWindow", {}).get("targetTokens")

        self.instructions = ""
        self.tools: tuple[Declaration, ...] = ()
        self.blocks: dict[str, bool] = {}
        """For each declared function, whether the reply waits for its result."""
        self.update(body.get("systemInstruction"), body.get("tools"))

    def update(self, instruction: Json | None = None, tools: list[Json] | None = None) -> None:
        if instruction is not None:
            parts = instruction.get("parts", ())
            self.instructions = "\n\n".join(part.get("text", "") for part in parts)
        if tools is not None:
            functions = [each for tool in tools for each in tool.get("functionDeclarations", ())]
            self.tools = tuple(map(_declaration, functions))
            self.blocks = {each["name"]: self._blocks(each) for each in functions}

    def _blocks(self, function: Json) -> bool:
        behavior = function.get("behavior", "UNSPECIFIED")
        if behavior == "UNSPECIFIED":
            return bool(_BLOCKS_BY_DEFAULT.search(self.model))
        return behavior == "BLOCKING"

    def _check_generation(self, config: Json) -> None:
        modalities = config.get("responseModalities") or ["AUDIO"]
        if modalities != ["AUDIO"]:
            raise Refusal(
                1007,
                f"The requested combination of response modalities ({', '.join(modalities)}) "
                f"is not supported by the model. {self.model}",
            )
        voices = config.get("speechConfig", {}).get("voiceConfig", {})
        voice = voices.get("prebuiltVoiceConfig", {}).get("voiceName")
        if voice and not _VOICES.fullmatch(voice):
            raise Refusal(
                1007, f"Requested voice api_name '{voice}' is not available for model {self.model}"
            )


def _declaration(function: Json) -> Declaration:
    if not function.get("name") or {"parameters", "parametersJsonSchema"} <= function.keys():
        raise invalid_argument()
    schema = function.get("parametersJsonSchema") or _lower_types(function.get("parameters", {}))
    parameters: Json = {"type": "object", "properties": {}, **schema}
    return Declaration(function["name"], function.get("description", ""), parameters)


def _lower_types(schema: Json) -> Json:
    lowered: Json = dict(schema)
    if "type" in schema:
        lowered["type"] = schema["type"].lower()
    if "items" in schema:
        lowered["items"] = _lower_types(schema["items"])
    if "anyOf" in schema:
        lowered["anyOf"] = [_lower_types(each) for each in schema["anyOf"]]
    if "properties" in schema:
        properties = schema["properties"].items()
        lowered["properties"] = {name: _lower_types(each) for name, each in properties}
    return lowered
