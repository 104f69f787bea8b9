"""The entry point."""

import gc

from filemover.system.tuning import starting


def start() -> None:
    with starting():
        from filemover.cli.main import main
    try:
        main()
    finally:
        gc.freeze()  # The collection at exit would only walk through the libraries' objects.


if __name__ == "__main__":
    start()
