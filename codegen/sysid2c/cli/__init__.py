"""The command line. It parses arguments, calls the public API and prints the results."""

import gc
import io
import sys
from contextlib import suppress

import typer

import sysid2c
from sysid2c.cli.application import app
from sysid2c.cli.printing import ExitStatus, print_diagnostic
from sysid2c.cli.progress import start_progress_display
from sysid2c.cli.signals import install_signal_handlers
from sysid2c.cli.supervisor import fork_worker


def main() -> None:
    """Run the command in `sys.argv` in a supervised worker process, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):  # the console's encoding may not cover a column name
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    install_signal_handlers()
    fork_worker()
    start_progress_display()
    gc.set_threshold(100_000)  # imports create many long-lived objects, which are slow to scan
    status = run_command_line(None if sys.argv[1:] else [])
    gc.freeze()  # skips the same scan at exit
    with suppress(OSError, AttributeError):  # else Python retries a failed flush, and warns
        sys.stdout.close()
    sys.exit(status)


def run_command_line(arguments: list[str] | None) -> int:
    """Run the command in `arguments`, print any expected error, and return the exit status.

    If `arguments` is None, Typer reads `sys.argv` and, on Windows, expands wildcards.
    """
    try:
        status = app(["--help"] if arguments == [] else arguments, "sysid2c", standalone_mode=False)
        print(end="", flush=True)
        return int(status or 0)
    except BrokenPipeError:
        return ExitStatus.BROKEN_PIPE
    except SystemExit as exit_request:
        # Typer and Rich exit with 1 on a broken pipe, which here would mean a mismatch.
        if isinstance(exit_request.__context__, BrokenPipeError):
            return ExitStatus.BROKEN_PIPE
        raise
    except typer.TyperException as error:
        return _report_error(error.format_message())
    except (sysid2c.LogError, sysid2c.ModelError) as error:
        return _report_error(str(error))
    except OSError as error:
        return _report_error(f"{error.filename or 'The output'}: {error.strerror or error}.")
    except MemoryError:
        return _report_error("Out of memory. Use a shorter log or a smaller structure.")
    except sysid2c.CheckError as error:
        return _report_error(str(error), ExitStatus.CHECK_ERROR)


def _report_error(message: str, status: ExitStatus = ExitStatus.BAD_INPUT) -> int:
    print_diagnostic(f"Error: {message}")
    return status
