"""The command line. Results go to standard output; progress and notices to standard error."""

from __future__ import annotations

import gc
import logging
import sys
import traceback
import warnings
from collections.abc import Sequence

from elemspark.cli.commands import chosen, command_named
from elemspark.util.errors import InputError
from elemspark.util.redaction import redact


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 2 for bad input, 3 for an alarm, and 1 for anything else."""
    argv = list(sys.argv[1:] if argv is None else argv)
    verbose, secrets = "--verbose" in argv, {str(i): word for i, word in enumerate(argv)}
    logging.getLogger("elemspark").setLevel(logging.DEBUG if verbose else logging.WARNING)
    try:
        name = chosen(argv)
        from elemspark.cli.arguments import parse

        arguments, settings = parse(name, argv)
        secrets |= settings.conf | settings.options | {"input": getattr(arguments, "input", None) or ""}
        with warnings.catch_warnings():
            if not verbose:
                warnings.filterwarnings("ignore", module="pyspark")
                logging.disable(logging.ERROR)  # PySpark logs each failed query, with its stack
            return command_named(name).run(arguments, settings) or 0
    except BrokenPipeError:  # as in `elemspark sql ... | head`
        return 0
    except (Exception, KeyboardInterrupt) as error:
        if verbose:
            print(redact(traceback.format_exc(), secrets), file=sys.stderr)
        known = isinstance(error, InputError)
        print(f"elemspark: {redact(str(error) if known else _unexpected(error), secrets)}", file=sys.stderr)
        return 2 if known else 1
    finally:
        logging.disable(logging.NOTSET)


def program() -> int:
    """`main`, in a process of its own. What its imports make lives to the end, and is never garbage."""
    gc.disable()
    command_named(chosen(sys.argv[1:]))
    gc.freeze()
    gc.enable()
    try:
        return main()
    finally:
        gc.freeze()


def _unexpected(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and line[0] not in " \t"]
    gist = " ".join(lines[:2] + lines[2:][-1:])[:800]
    return f"{type(error).__name__}: {gist} (--verbose shows the whole trace)"
