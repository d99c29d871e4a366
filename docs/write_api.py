"""Writes docs/reference/api/ from the source. Run it as `make docs`.

griffe reads the source without importing it, so the pages do not depend on the version of Python or
on the extras that are installed. They show every name that a package exports and every member
without an underscore, apart from those in `INTERNAL`. What they show is promised to users.
"""

import re
import shutil
import tempfile
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[1]
PACKAGES = {
    "live": "[Sessions](../sessions.md) explains how these fit together.",
    "audio": "[Audio](../audio.md) explains how to use these.",
    "tools": "[Tools](../tools.md) explains how to use these.",
    "vad": "[Turn-taking](../turn-taking.md) explains how to use these.",
    "server": "[The test kit](../test-kit.md) explains how to use these.",
    "server.local": "[The local server](../local-server.md) explains how to use these.",
    "gateway": "[The gateway](../gateway.md) explains how to use these.",
    "evals": "[Evals](../evals.md) explains how to use these.",
}
INTERNAL = {
    "Answer": "options by",
    "AudioHost": "key_pressed",
    "CallRecord": "ended_by_agent delay_of",
    "CallStatus": "finished",
    "Caller": "is_recorded",
    "Connection": "__init__",
    "Endpoint": "platform",
    "FileAudio": "is_recorded",
    "LineError": "__init__",
    "LinkError": "__init__",
    "LocalModel": "context_tokens drafts_replies count_tokens warm transcribe reply",
    "Phase": "can_transition_to",
    "PhoneAudio": "show attend part end",
    "Playback": (
        "__init__ written heard audible paused holding at_rest write end cut duck pause restore"
    ),
    "Prices": "cost_of",
    "Results": "to_json save",
    "Score": "of",
    "Session": "__init__",
    "Store": "shared",
    "SyncSession": "__init__",
    "Tool": "__init__ function is_async unbound signature fingerprint",
    "ToolCall": "ended_at taken_up seal",
    "Usage": "bills",
    "Window": "first_turn first_note",
    **dict.fromkeys(["NoisyRoom", "OpenSpeakers", "PhoneLine"], "effect"),
    **dict.fromkeys(
        ["Goal", "HangUp", "Interrupt", "Keys", "Murmur", "Noise", "Silence"],
        "needs_the_call play speech",
    ),
}
"""What only Antiphon's own parts use of each other, by class."""
TYPES = {
    "Connecting": "AbstractAsyncContextManager[Session] & Awaitable[Session]",
    "Helper": "Callable[[CallRecord], Literal[True] | Verdict]",
    "_Decorator": "Callable[[Callable[P, R]], Tool[P, R]]",
    "Connection.path": "str",
    "SimulatedCarrier.call_id": "str",
    "SimulatedCarrier.streams": "int",
    "Store.path": "Path | None",
    "SyncSession.id": "str",
    "Tool.description": "str",
    "Tool.name": "str",
    "Tool.parameters": "dict[str, Any] | None",
    "Tool.timeout": "float",
}
"""Where the source names a private class, or leaves an attribute's type to be inferred."""
LONGEST_ALIAS = 48
WIDTH = 100

Kind = griffe.ParameterKind


class ValueClasses(griffe.Extension):
    """Has griffe read `value_class` as the `dataclass` that it stands for."""

    def on_alias_instance(self, *, alias: griffe.Alias, **_: Any) -> None:
        if alias.name == "value_class":
            alias.target_path = "dataclasses.dataclass"


def load() -> Any:
    """griffe goes by folders, so they are laid out as an installation has them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    with tempfile.TemporaryDirectory() as site:
        for folder in project["tool"]["setuptools"]["package-dir"].values():
            shutil.copytree(ROOT / folder, Path(site, "antiphon", folder))
        extensions = griffe.load_extensions(ValueClasses())
        return griffe.load(
            "antiphon", search_paths=[site], extensions=extensions, allow_inspection=False
        )


SOURCE = load()
EXPORTED = {SOURCE[p][name].canonical_path for p in PACKAGES for name in SOURCE[p].exports}

named_aliases: dict[str, str] = {}
"""Those of the current entry that are too long to write out in place."""


def definition(name: griffe.ExprName) -> Any:
    """What a name in an annotation or a default stands for, if that is ours."""
    try:
        found = SOURCE.modules_collection[name.canonical_path]
        return found.final_target if found.is_alias else found
    except (KeyError, griffe.AliasResolutionError):
        return None


def spell(expression: Any) -> str:
    """An annotation or a default, with the aliases and constants that users lack written out."""
    if isinstance(expression, griffe.ExprName):
        found = definition(expression)
        if found and found.is_function:
            return "..."
        if not (found and found.is_attribute and found.parent.is_module) or found.path in EXPORTED:
            return TYPES.get(expression.name, expression.name)
        if isinstance(found.value, griffe.ExprCall):
            is_variable = found.value.canonical_name in ("TypeVar", "ParamSpec")
            return expression.name.lstrip("_") if is_variable else "..."
        if len(written := spell(found.value)) <= LONGEST_ALIAS:
            return written
        named_aliases[expression.name] = written
        return expression.name
    if isinstance(expression, griffe.Expr):
        return "".join(map(spell, expression.iterate(flat=True)))
    return re.sub(r"^'([^\"]*)'$", r'"\1"', str(expression))


def is_shown(owner: Any, name: str) -> bool:
    has_underscore = name.startswith("_") and name != "__init__"
    return not has_underscore and name not in INTERNAL.get(owner.name, "").split()


def unpacked(parameter: Any) -> Iterator[str]:
    """Each key of `**options: Unpack[Options]`, as a keyword of its own."""
    for key in definition(parameter.annotation.slice).all_members.values():
        yield f"{key.name}: {spell(key.annotation)} = ..."


def parameters(function: Any, owner: Any = None) -> list[str]:
    spelled: list[str] = []
    for each in function.parameters:
        is_unpacked = str(each.annotation).startswith("Unpack[")
        if each.name in ("self", "cls") or not (is_unpacked or is_shown(owner or each, each.name)):
            continue
        has_star = any(text.startswith("*") for text in spelled)
        if (each.kind is Kind.keyword_only or is_unpacked) and not has_star:
            spelled.append("*")
        if is_unpacked:
            spelled += unpacked(each)
            continue
        stars = {Kind.var_positional: "*", Kind.var_keyword: "**"}.get(each.kind, "")
        default = "" if stars or each.default is None else f" = {spell(each.default)}"
        default = re.sub(r"(dict|list)\[.*\]\(\)$", r"\1()", default)
        spelled.append(f"{stars}{each.name}: {spell(each.annotation)}{default}")
        if each.kind is Kind.positional_only:
            spelled = [*(text for text in spelled if text != "/"), "/"]
    return spelled


def signature(start: str, arguments: list[str], end: str = "") -> str:
    if len(line := f"{start}({', '.join(arguments)}){end}") <= WIDTH:
        return line
    return "\n".join([f"{start}(", *(f"    {each}," for each in arguments), f"){end}"])


def forms(function: Any, name: str) -> Iterator[tuple[str, list[str], str]]:
    """The parts of its signature, or of each of its overloads."""
    for each in function.overloads or [function]:
        labels = [
            label for label in ("classmethod", "staticmethod", "async") if label in each.labels
        ]
        start, returns = "".join(f"{label} " for label in labels), spell(each.returns)
        if any(str(decorator.value).endswith("contextmanager") for decorator in each.decorators):
            manager = "AbstractAsyncContextManager" if start else "AbstractContextManager"
            start, returns = "", re.sub(r"^\w+(.*?)(, None)?]$", rf"{manager}\1]", returns)
        yield start + name, parameters(each), f" -> {returns}"


def summary(thing: Any) -> str:
    """The docstring's first paragraph."""
    return " ".join(thing.docstring.value.split("\n\n")[0].split()) if thing.docstring else ""


def bullet(code: str, text: str) -> str:
    return f"- `{code}`" + (f"<br>\n  {text}" if text else "")


def described_arguments(function: Any, indent: str = "") -> Iterator[str]:
    for section in function.docstring.parse("google", warnings=False) if function.docstring else ():
        if section.kind is griffe.DocstringSectionKind.parameters:
            for each in section.value:
                yield f"{indent}- `{each.name}`: {' '.join(each.description.split())}"


def members(cls: Any) -> dict[str, Any]:
    """Its own, and those of any base that has no entry to show them."""
    found = dict(cls.members)
    for base in cls.mro():
        if base.path in EXPORTED:
            break
        found |= {name: each for name, each in base.members.items() if name not in found}
    return {name: each for name, each in found.items() if is_shown(cls, name)}


def attribute_code(cls: Any, attribute: Any) -> str:
    name, owner = attribute.name, attribute.parent
    if known := TYPES.get(f"{cls.name}.{name}") or attribute.annotation:
        return f"{name}: {spell(known)}"
    if "class-attribute" in attribute.labels:
        return f"{name} = {spell(attribute.value)}"
    if name in owner.parameters:
        return f"{name}: {spell(owner.parameters[name].annotation)}"
    raise SystemExit(f"Annotate {cls.name}.{name}, or add it to INTERNAL or TYPES in {__file__}.")


def member_lines(cls: Any, member: Any) -> list[str]:
    if cls.name == "SyncSession" and member.is_attribute and member.name != "id":
        original = SOURCE["live.Session"][member.name]  # which it is made from at run time
        return [
            re.match(r"- `.*`", member_lines(original.parent, original)[0])[0].replace("async ", "")
        ]
    if not member.is_function:
        return [bullet(attribute_code(cls, member), summary(member))]
    *others, last = [f"{a}({', '.join(b)}){c}" for a, b, c in forms(member, member.name)]
    bullets = [*(bullet(form, "") for form in others), bullet(last, summary(member))]
    return [*bullets, *described_arguments(member, "  ")]


def class_entry(cls: Any) -> tuple[str, str, list[str]]:
    """A class that users make is shown as a call, and any other as its `class` line."""
    bases = [base.name for base in cls.mro() if base.path in EXPORTED][:1]
    shown, text = members(cls), summary(cls)
    make = shown.pop("__init__", None)
    lines = [*described_arguments(cls), *(described_arguments(make) if make else ())]
    if make and "Event" not in (cls.name, *bases):
        code = signature(cls.name, parameters(make, cls))
        text += "".join(f" It also has the members of `{base}`." for base in bases)
        fields = cls.parameters if "dataclass" in cls.labels else ()
        for name in [name for name in shown if name in fields]:
            field = shown.pop(name)  # The signature has its type.
            lines += [f"- `{name}`: {summary(field)}"] if field.docstring else []
    else:
        bases += [str(base) for base in cls.bases if not definition(next(base.iterate(flat=True)))]
        code = f"class {cls.name}" + (f"({', '.join(bases)})" if bases else "")
    return code, text, lines + [line for each in shown.values() for line in member_lines(cls, each)]


def entry(thing: Any, name: str) -> str:
    named_aliases.clear()
    text, lines = summary(thing), list[str]()
    if name == "connect_sync":  # It is made from `connect` at run time.
        arguments = parameters(SOURCE["live.connect"])
        code = signature(name, arguments, " -> AbstractContextManager[SyncSession]")
        text = "Hold a conversation for the length of a `with`. The arguments are `connect`'s."
    elif thing.is_class:
        code, text, lines = class_entry(thing)
    elif thing.is_function:
        code = "\n".join(signature(*form) for form in forms(thing, name))
        lines += described_arguments(thing)
    elif isinstance(thing.value, griffe.ExprCall):
        code = f"{name}: {thing.value.function}"
    else:
        code = f"{name} = {spell(thing.value)}"
    text = textwrap.fill(text.strip(), WIDTH, break_on_hyphens=False)
    aliases = [f"`{alias}` stands for `{written}`." for alias, written in named_aliases.items()]
    parts = [f"## {name}", f"```pyi\n{code}\n```", text, "\n".join(lines), "\n".join(aliases)]
    return "\n\n".join(filter(None, parts))


def page(package: str) -> str:
    module = SOURCE[package]
    names = sorted(module.exports, key=str.lower)
    index = ",\n".join(f"[`{name}`](#{anchor(name, names)})" for name in names)
    parts = [f"# `antiphon.{package}`", "<!-- `make docs` writes this page from the source. -->"]
    parts += [PACKAGES[package], index]
    return "\n\n".join([*parts, *(entry(module[name].final_target, name) for name in names)]) + "\n"


def anchor(name: str, names: list[str]) -> str:
    """`Tool` and `tool` have the same heading, of which the second is numbered."""
    earlier = sum(each.lower() == name.lower() for each in names[: names.index(name)])
    return name.lower() + (f"-{earlier}" if earlier else "")


def pages() -> dict[Path, str]:
    return {ROOT / "docs/reference/api" / f"{package}.md": page(package) for package in PACKAGES}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
