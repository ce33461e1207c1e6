"""The entry point of the `unwire` script and of `python -m unwire`."""

import gc

from unwire.cli.memory_limit import report_memory_errors, supervise_if_limited


def main() -> None:
    # The libraries create many objects as they load, and collections would traverse them repeatedly.
    gc.set_threshold(100_000)
    with report_memory_errors():
        supervise_if_limited()
        from unwire.cli.main import main as run_command
    run_command()


if __name__ == "__main__":
    main()
