"""Carries out `antiphon eval`: checks what it was given, runs it, and writes what came of it.

However the runs end, those that finished are written, and no output is lost with another.
"""

import asyncio
import json
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO, cast

from ...evals.folder import JUNIT, PAGE, RUNS
from ...evals.results import FILE_NAME, Results
from ...evals.runner import evaluate
from ...live import Endpoint
from ..errors import UsageError
from ..terminal import printable
from . import figures
from .eval_file import EvalFile, load_eval
from .files import take_standard_output, writable, write_private
from .junit import junit_xml
from .options import Options
from .page import write_page
from .stopping import Stopping
from .table import print_results


def run(options: Options) -> int:
    """Returns the exit status."""
    with ExitStack() as stack:
        stopping = stack.enter_context(Stopping())
        stdout = stack.enter_context(take_standard_output()) if options.json else sys.stdout
        command = _Eval(options, stdout)
        # Closing the loop waits for whatever still runs, so the outputs come before that.
        loop = stack.enter_context(asyncio.Runner()).get_loop()
        try:
            stopping.run(loop, command.evaluate())
        except (asyncio.CancelledError, KeyboardInterrupt):
            command.write()
            return 130
        except BaseException as error:  # `sys.exit(0)` in a check must not be the status
            if command.results and command.results.runs:
                command.write()
            raise command.explained(error) from error.__cause__
        command.write()
        return 0 if command.results and command.results.passed else 1


class _Eval:
    def __init__(self, options: Options, stdout: TextIO) -> None:
        """Wrong input is refused here, or by `evaluate`, before any model loads."""
        self._options, self._stdout = options, stdout
        self._out = options.out and writable(options.out, "--out", is_folder=True)
        self._junit = options.junit and writable(options.junit, "--junit", is_folder=False)
        taken = [self._out / name for name in ("", FILE_NAME, PAGE, RUNS)] if self._out else []
        if self._junit in (options.file.resolve(), *taken):
            raise UsageError(f"--junit would replace {options.junit}. Name another file.")
        if self._out and self._junit == self._out / JUNIT:
            self._junit = None  # There it belongs to the folder, and is written only with the rest.
        self._file = load_eval(options.file).only(options.scenarios)
        self._endpoint = _endpoint(options, self._file)
        self.results: Results | None = None

    async def evaluate(self) -> None:
        options, file = self._options, self._file
        await evaluate(
            file.agents,
            file.scenarios,
            self._endpoint,
            options.repeats,
            model=options.model,
            protocol=options.protocol,
            concurrency=options.concurrency,
            state=file.state,
            stand_ins=file.stand_ins,
            approve=file.approve,
            redact=file.redact,
            out=self._out,
            keep_all=options.keep_all,
            on_start=self._on_start,
        )

    def explained(self, error: BaseException) -> Exception:
        if isinstance(error, BaseExceptionGroup):
            return self.explained(cast("BaseExceptionGroup[BaseException]", error).exceptions[0])
        if cause := self._file.blame(error):
            return UsageError(cause).with_traceback(error.__traceback__)
        return error if isinstance(error, Exception) else UsageError(f"Ended by {error!r}.")

    def write(self) -> None:
        if (results := self.results) is None:
            return
        out = self._out if results.started_at else None
        if self._out and not out:
            _note(f"No run had begun, so {self._options.out} is as it was.")
        with ExitStack() as outputs:  # From the last to the first, so the slow one is last.
            if out:
                outputs.callback(self._draw, out, results)
            outputs.callback(self._print, results)
            for path in filter(None, (self._junit, out and out / JUNIT)):
                outputs.callback(write_private, path, junit_xml(results))
            if out:
                outputs.callback(results.save, out)  # A call that would not end has held that up.

    def _on_start(self, results: Results) -> None:
        self.results = results
        _note(f"{figures.plan(results)}.")
        if real := self._file.real_tools:
            _note(f"Tools really run in an eval. These have no stand-in: {', '.join(real)}.")
        else:
            _note("Tools really run in an eval, but none here is without a stand-in.")

    def _print(self, results: Results) -> None:
        if self._options.json:
            print(json.dumps(results.to_json(), indent=1), file=self._stdout, flush=True)
        else:
            print_results(results, self._stdout, self._options.out)

    def _draw(self, out: Path, results: Results) -> None:
        if calls := sum(bool(run.recording) for run in results.runs):
            _note(f"Drawing {figures.counted(calls, 'call')}...")
        write_page(out, results, warn=_note)
        _note(f"Report: {(self._options.out or out) / PAGE}")


def _endpoint(options: Options, file: EvalFile) -> Endpoint | dict[str, Endpoint] | None:
    if options.url is not None:
        return Endpoint.from_env(url=options.url, protocol=options.protocol)
    if file.endpoint is None:
        return None
    named = file.endpoint
    each = {name: named if isinstance(named, Endpoint) else named[name] for name in file.agents}
    if any(options.protocol not in (None, endpoint.protocol) for endpoint in each.values()):
        raise UsageError(f"--protocol cannot change the `endpoint` of {file.path}. Add --url.")
    return each


def _note(text: str) -> None:
    with suppress(OSError):  # Ctrl-C also ends a `tee` that reads this, and the page is still due.
        print(printable(text), file=sys.stderr, flush=True)
