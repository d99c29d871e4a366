"""Python functions as model tools: schemas, approval, dispatch, MCP.

A tool is described once, when it is defined: `signature.py` reads the function, and `schema.py`
reduces that to what the service accepts. A call then goes through `dispatcher.py`, which asks
`ledger.py` whether it has run already and `approval.py` whether it may. `run.py` runs it, and
`outcome.py` words the result. An MCP server's tools are made into the same `Tool`, and take the
same way.
"""

from .approval import Approver, approve_all
from .call import CallStatus, ToolCall
from .context import ToolContext
from .definition import GoogleSearch, Tool, Toolset, as_tool, tool
from .errors import ToolError
from .image import Image
from .mcp_server import McpServer
from .spoken import SpokenApproval

__all__ = [
    "Approver",
    "CallStatus",
    "GoogleSearch",
    "Image",
    "McpServer",
    "SpokenApproval",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "Toolset",
    "approve_all",
    "as_tool",
    "tool",
]
