"""One tool of an MCP server: its schema, its call and its result. Imports the `mcp` extra."""

import base64
import json
from typing import Any, Unpack

import mcp_types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from .definition import AnyTool, Options, Tool
from .errors import ToolError
from .image import Image
from .mcp_arguments import ArgumentCheck
from .mcp_link import Link
from .mcp_secrets import Secrets
from .signature import Signature

_UNKNOWN = "The call may or may not have taken effect."
_AFTER_IT_BEGAN = (mcp_types.CONNECTION_CLOSED, mcp_types.INTERNAL_ERROR, mcp_types.PARSE_ERROR)
"""The SDK also gives these codes to a proxy's 504, and to an answer that it cannot read."""


def mcp_tool(
    link: Link, listed: mcp_types.Tool, secrets: Secrets, **options: Unpack[Options]
) -> AnyTool:
    async def call(**arguments: Any) -> Any:
        try:
            result = await link.call_tool(listed.name, arguments)
        except ToolError as error:
            failure = str(error)
        except ConnectionClosedError:
            failure = f"The tool's server cannot be reached. {_UNKNOWN}"
        except MCPError as error:
            failure = f"The tool's server answered with an error: {secrets.hide(error.message)}"
            if error.code in _AFTER_IT_BEGAN:
                failure = f"{failure.rstrip('.')}. {_UNKNOWN}"
        except Exception as error:
            failure = f"The tool's server gave no usable answer: {type(error).__name__}. {_UNKNOWN}"
        else:
            if not result.is_error:
                return _value_of(result)
            texts = (b.text for b in result.content if isinstance(b, mcp_types.TextContent))
            failure = secrets.hide(" ".join(texts)) or "The tool failed."
        raise ToolError(failure)  # out here it has no context, which could quote a key

    schema = listed.input_schema
    signature = Signature(listed.description or "", schema, ArgumentCheck(schema), foreign=True)
    options["name"] = listed.name
    return Tool(call, signature, **options)


def _value_of(result: mcp_types.CallToolResult) -> Any:
    blocks = result.content
    parts: list[Any] = []
    if (structured := result.structured_content) is not None:
        parts.append(structured)
        blocks = [block for block in blocks if not _repeats(block, structured)]
    parts += map(_part_of, blocks)
    return parts[0] if len(parts) == 1 else parts or None


def _repeats(block: mcp_types.ContentBlock, structured: Any) -> bool:
    """Whether a block is only the copy as text that servers add for older clients."""
    if not isinstance(block, mcp_types.TextContent):
        return False
    originals: list[Any] = [structured]
    match structured:  # a bare value is wrapped, and a list is copied item by item
        case {"result": [*items]}:
            originals += [items, *items]
        case {"result": value}:
            originals.append(value)
        case _:
            pass
    try:
        return block.text in originals or json.loads(block.text) in originals
    except (ValueError, RecursionError):
        return False


def _part_of(block: mcp_types.ContentBlock) -> Any:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.ImageContent():
            try:
                return Image(base64.b64decode(block.data), block.mime_type)
            except (ToolError, ValueError) as error:  # the call itself succeeded
                return f"[image left out: {error}]"
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ResourceLink():
            return {"name": block.name, "uri": block.uri}
        case _:
            return f"[{block.type} content left out]"
