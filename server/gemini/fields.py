"""Every field that a client may send. Nothing here is shared with the client, on purpose.

A shape is a type (`bytes` is base64, `dict` any object, `object` any JSON), a set of enum values,
a list of one shape, or a dict of fields. The field `*` stands for any name.
"""

from typing import TypeAlias

Shape: TypeAlias = type | set[str] | list["Shape"] | dict[str, "Shape"]


def _all(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


def _enum(names: str, prefix: str = "") -> set[str]:
    return {prefix + name for name in names.split()}


_SCHEMA: dict[str, Shape] = {
    "type": _enum("TYPE_UNSPECIFIED STRING NUMBER INTEGER BOOLEAN ARRAY OBJECT NULL"),
    "nullable": bool,
    **_all(str, "title description format pattern"),
    **_all([str], "enum required propertyOrdering"),
    **_all(int, "minItems maxItems minLength maxLength minProperties maxProperties"),
    **_all(float, "minimum maximum"),
    **_all(object, "default example"),
}
_SCHEMA.update({"items": _SCHEMA, "anyOf": [_SCHEMA], "properties": {"*": _SCHEMA}})

_BLOB: Shape = {"data": bytes, "mimeType": str, "displayName": str}
_RESOLUTION = _enum("UNSPECIFIED LOW MEDIUM HIGH", "MEDIA_RESOLUTION_")
_INSTRUCTION: Shape = {"role": str, "parts": [{"text": str}]}

_MEDIA: dict[str, Shape] = {
    "inlineData": _BLOB,
    "mediaProcessing": _enum("MEDIA_PROCESSING_UNSPECIFIED STATIC AGENTIC AUTO"),
    **_all(dict, "fileData mediaResolution"),
    **_all(dict, "audioMetadata documentMetadata spreadsheetMetadata videoMetadata"),
}
_RESPONSE: Shape = {
    "id": str,
    "name": str,
    "response": dict,
    "parts": [_MEDIA],
    "scheduling": _enum("SCHEDULING_UNSPECIFIED SILENT WHEN_IDLE INTERRUPT"),
    "willContinue": bool,
}
_PART: Shape = {
    "text": str,
    "thought": bool,
    "thoughtSignature": bytes,
    "functionCall": {
        "id": str,
        "name": str,
        "args": dict,
        "partialArgs": [dict],
        "willContinue": bool,
    },
    "functionResponse": _RESPONSE,
    **_MEDIA,
    **_all(dict, "audioTranscription codeExecutionResult executableCode toolCall toolResponse"),
    **_all(dict, "imageMetadata partMetadata speechMetadata"),
}
_TOOL: Shape = {
    "functionDeclarations": [
        {
            "name": str,
            "description": str,
            "behavior": _enum("UNSPECIFIED BLOCKING NON_BLOCKING"),
            **_all(_SCHEMA, "parameters response"),
            **_all(dict, "parametersJsonSchema responseJsonSchema"),
        }
    ],
    "mcpServers": [dict],
    **_all(dict, "codeExecution computerUse enterpriseWebSearch exaAiSearch fileSearch retrieval"),
    **_all(dict, "googleMaps googleSearch googleSearchRetrieval parallelAiSearch urlContext"),
}
_TRANSCRIPTION: Shape = {
    "mode": _enum("MODE_UNSPECIFIED VERBATIM SMART"),
    "sourceText": str,
    **_all([str], "adaptationPhrases customVocabulary languageCodes"),
    **_all(bool, "diarization wordTimestamp"),
    **_all(dict, "languageAuto languageHints"),
}
_GENERATION: Shape = {
    "responseModalities": [_enum("MODALITY_UNSPECIFIED TEXT IMAGE AUDIO VIDEO")],
    "mediaResolution": _RESOLUTION,
    "enableAffectiveDialog": bool,
    "speechConfig": {
        "languageCode": str,
        "multiSpeakerVoiceConfig": dict,
        "textNormalization": _enum("TEXT_NORMALIZATION_UNSPECIFIED AUTO ENABLED DISABLED"),
        "voiceConfig": {
            "prebuiltVoiceConfig": {"voiceName": str},
            "replicatedVoiceConfig": dict,
            "voice": str,
        },
    },
    "thinkingConfig": {
        "includeThoughts": bool,
        "thinkingBudget": int,
        "thinkingLevel": _enum("THINKING_LEVEL_UNSPECIFIED MINIMAL LOW MEDIUM HIGH XHIGH"),
    },
    "translationConfig": {"echoTargetLanguage": bool, "targetLanguageCode": str},
    **_all(int, "candidateCount maxOutputTokens seed"),
    **_all(float, "frequencyPenalty presencePenalty temperature topK topP"),
}
_INPUT: Shape = {
    "activityHandling": _enum(
        "ACTIVITY_HANDLING_UNSPECIFIED START_OF_ACTIVITY_INTERRUPTS NO_INTERRUPTION"
    ),
    "automaticActivityDetection": {
        "disabled": bool,
        "startOfSpeechSensitivity": _enum("UNSPECIFIED HIGH LOW", "START_SENSITIVITY_"),
        "endOfSpeechSensitivity": _enum("UNSPECIFIED HIGH LOW", "END_SENSITIVITY_"),
        **_all(int, "prefixPaddingMs silenceDurationMs"),
    },
    "interimTranscriptTimestampEnabled": bool,
    "turnCoverage": {
        "TURN_COVERAGE_UNSPECIFIED",
        *_enum("ONLY_ACTIVITY ALL_INPUT AUDIO_ACTIVITY_AND_ALL_VIDEO", "TURN_INCLUDES_"),
    },
}

MESSAGE: Shape = {
    "setup": {
        "model": str,
        "generationConfig": _GENERATION,
        "systemInstruction": _INSTRUCTION,
        "tools": [_TOOL],
        "realtimeInputConfig": _INPUT,
        "sessionResumption": {"handle": str, "transparent": bool},
        "contextWindowCompression": {"triggerTokens": int, "slidingWindow": {"targetTokens": int}},
        "historyConfig": {"initialHistoryInClientContent": bool},
        "proactivity": _all(bool, "proactiveAudio proactiveVideo"),
        "explicitVadSignal": bool,
        "labels": dict,
        "avatarConfig": {
            "avatarName": str,
            "customizedAvatar": dict,
            **_all(int, "audioBitrateBps videoBitrateBps"),
        },
        "safetySettings": [_all(str, "category method threshold")],
        **_all(_TRANSCRIPTION, "inputAudioTranscription outputAudioTranscription"),
    },
    "clientContent": {"turns": [{"role": str, "parts": [_PART]}], "turnComplete": bool},
    "realtimeInput": {
        "text": str,
        "audioStreamEnd": bool,
        "mediaChunks": [_BLOB],
        "mediaResolution": _RESOLUTION,
        **_all(_BLOB, "audio video"),
        **_all({}, "activityStart activityEnd"),
    },
    "toolResponse": {"functionResponses": [_RESPONSE]},
    "contextUpdate": {"systemInstruction": _INSTRUCTION, "tools": {"tools": [_TOOL]}},
}

# Fields that one platform lacks, as parent.field.
VERTEX_ONLY = _enum(
    "setup.explicitVadSignal sessionResumption.transparent safetySettings.method "
    "functionCall.partialArgs functionCall.willContinue "
    "tools.enterpriseWebSearch tools.exaAiSearch tools.parallelAiSearch tools.retrieval"
)
GEMINI_ONLY = _enum(
    "setup.labels speechConfig.textNormalization realtimeInput.mediaResolution parts.partMetadata "
    "functionResponse.willContinue functionResponses.willContinue tools.fileSearch tools.mcpServers"
)
