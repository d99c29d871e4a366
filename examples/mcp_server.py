"""A small MCP server, for `mcp_agent.py` to start. Nothing in it knows about Antiphon."""

from contextlib import suppress

from mcp.server import MCPServer

server = MCPServer("pantry", log_level="WARNING")
stock = {"eggs": 7, "apples": 3, "onions": 12}


@server.tool()
def count_stock(item: str) -> str:
    """How many of an item are in the pantry."""
    return f"There are {stock.get(item.lower(), 'no')} {item} in the pantry."


@server.tool()
def throw_away(item: str) -> str:
    """Throw away all of an item."""
    return f"Threw away {stock.pop(item.lower(), 'no')} {item}."


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        server.run()
