"""Checks a call against an MCP tool's schema, as far as that can be done here.

The check saves a round trip, and a question to the user about a call that could only fail. The
server has the last word, so a constraint that we cannot check refuses nothing.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from .errors import ToolError
from .schema import Schema


class ArgumentCheck:
    def __init__(self, schema: Schema) -> None:
        self._validators: list[Any] = []
        # A malformed constraint could be misread, so such a schema is all the server's to check.
        with contextlib.suppress(Exception):
            dialect: Any = validator_for(schema, default=Draft202012Validator)
            dialect.check_schema(schema, format_checker=None)  # its patterns are not Python's
            whole = dialect(schema, registry=Registry[Any]())  # an empty registry fetches no `$ref`
            self._validators = [whole.evolve(schema=part) for part in _parts(schema)]

    def __call__(self, args: Mapping[str, Any]) -> dict[str, Any]:
        arguments = copy.deepcopy(dict(args))
        if faults := dict.fromkeys(self._faults(arguments)):
            raise ToolError(f"Invalid arguments. {'; '.join(faults)}")
        return arguments

    def _faults(self, arguments: dict[str, Any]) -> Iterator[str]:
        for validator in self._validators:
            with contextlib.suppress(Exception):  # such as `\p{L}`, or a `$ref` to elsewhere
                for fault in validator.iter_errors(arguments):
                    yield f"{'.'.join(map(str, fault.path))}: {fault.message}".removeprefix(": ")


def _parts(schema: Schema) -> Iterator[Schema]:
    """Each parameter by itself and then the rest, so that one unknown stops only its own check."""
    properties: Schema = schema.get("properties", {})
    yield from ({"properties": {name: value}} for name, value in properties.items())
    yield {"required": schema.get("required", [])}
    yield schema | {"properties": dict.fromkeys(properties, Schema())}
