"""What programs may rely on: all that the manual shows, and nothing else.

The surface is the code, seen through the manual. An exported name is on it if a page has that name
as code, or for an event, its `type`. A member, argument or flag is on it if one of those same pages
has its name too. `public_surface.txt` pins the result, so it differs when the code breaks a promise
and when the manual makes a new one. To take a released promise back, put an upgrade step in the
changelog. `python tests/test_public_surface.py` prints the surface as it is now.
"""

import enum
import importlib
import inspect
import re
from pathlib import Path
from typing import get_args

import typer

from antiphon.cli.main import _commands
from support.manual import API, PAGES, ROOT, read

PACKAGES = "audio", "evals", "gateway", "live", "server", "server.local", "tools", "vad"
PLAIN = type(None), bool, int, float, str, tuple
"""A default of any other type may hold what the manual does not show, and is pinned as `...`."""
PINNED = Path(__file__).with_name("public_surface.txt")


def code_on(page):
    """A page's code blocks and spans, without the prose in their strings and comments."""
    found = re.findall(r"```(?:python|pyi|sh)\n(.*?)```|```.*?```|`(.*?)`", page, re.DOTALL)
    return re.sub(r'(?s:""".*?""")|".*?"|#.*', "", "\n".join(map("".join, found)))


MANUAL = [code_on(read(page)) for page in PAGES if page.name != "architecture.md"]
ENTRIES = {
    name: code_on(entry)
    for page in API
    for name, entry in re.findall(r"(?ms)^## (\w+)$(.*?)(?=^## |\Z)", read(page))
}
"""The API reference. Each entry is a page about its own name alone."""


def shows(code, name):
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)


def pages_with(*names):
    pages = [page for page in MANUAL if any(shows(page, name) for name in names)]
    return "\n".join([*pages, *(ENTRIES[name] for name in names if name in ENTRIES)])


def entries_of_bases(value):
    return "".join(f"\n{ENTRIES.get(base.__name__, '')}" for base in getattr(value, "__mro__", ()))


def is_ours(value):
    return getattr(value, "__module__", "").startswith("antiphon")


def arguments(function, code, *, called):
    """Those that are shown, and any other without which a call that is shown would fail."""
    kept = []
    for name, each in inspect.signature(function).parameters.items():
        if each.kind is each.VAR_KEYWORD and (unpacked := get_args(each.annotation)):
            keys = [key for key in unpacked[0].__annotations__ if shows(code, key)]
            kept += [inspect.Parameter(key, each.KEYWORD_ONLY, default=...) for key in keys]
        elif name != "self" and (shows(code, name) or (called and each.default is each.empty)):
            plain = each.default is each.empty or type(each.default) in PLAIN
            kept.append(each.replace(annotation=each.empty, default=each.default if plain else ...))
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def describe(path, value, code):
    called = re.search(rf"(?<!class )\b{path.rpartition('.')[2]}\(", code)
    if inspect.isroutine(value):
        prefix = "async " * inspect.iscoroutinefunction(value)
        yield prefix + path + arguments(value, code, called=called)
    elif not (inspect.isclass(value) and is_ours(value)):
        yield path
    elif issubclass(value, enum.Enum):
        for member in value:
            if shows(code, member.name) or shows(code, member.value):
                yield f"{path}.{member.name} = {member.value}"
    else:
        yield from describe_class(path, value, code, called=called)


def describe_class(path, cls, code, *, called):
    family = [base for base in cls.__mro__ if is_ours(base)]
    fields = getattr(cls, "__dataclass_fields__", {})
    made = fields or (called and inspect.isfunction(cls.__init__))
    bases = "".join(f" < {base.__name__}" for base in family[1:] if pages_with(base.__name__))
    kind = f" type={cls.type}" if hasattr(cls, "type") else ""
    yield path + (arguments(cls.__init__, code, called=called) if made else "") + bases + kind
    members = {name for base in family for name in vars(base)}
    members.update(re.findall(r"self\.(\w+)", "".join(map(inspect.getsource, family))))
    for name in sorted(members - set(fields)):
        if not name.startswith("_") and shows(code, name):
            yield from describe(f"{path}.{name}", getattr(cls, name, None), code)


def commands(name, command):
    if not (code := pages_with(name)):
        return
    words = [name]
    for each in command.params:
        if each.param_type_name == "argument":
            words.append("ARG" if each.required else "[ARG]")
            continue
        choices = re.search(r"\w+(\|\w+)+", each.get_help_record(typer.Context(command))[0])
        value = "" if each.is_flag else f"={choices[0] if choices else each.default or 'VALUE'}"
        words += [flag + value for flag in each.opts if shows(code, flag)]
    yield " ".join(words)
    for key, child in sorted(getattr(command, "commands", {}).items()):
        yield from commands(f"{name} {key}", child)


def surface():
    for package in PACKAGES:
        module = importlib.import_module(f"antiphon.{package}")
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if code := pages_with(name, getattr(value, "type", name)):
                yield from describe(f"{package}.{name}", value, code + entries_of_bases(value))
    yield from commands("antiphon", _commands(lambda _: None))


def test_the_surface_is_the_pinned_one():
    assert list(surface()) == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_manual_shows_nothing_of_ours_that_is_off_the_surface():
    pinned, manual = PINNED.read_text(encoding="utf-8"), "\n".join(MANUAL)
    imported = [
        f"{package}.{name}"
        for package, names in re.findall(r"from antiphon\.(\S+) import (\([^)]*|.*)", manual)
        for name in re.findall(r"\w+", names)
    ]
    sources = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in sources)
    classes = [name for name in re.findall(r"(?m)^class (\w+)", source) if shows(manual, name)]
    assert [name for name in imported + classes if not shows(pinned, name)] == []


if __name__ == "__main__":
    print(*surface(), sep="\n")
