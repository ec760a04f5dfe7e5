"""The entry point of `perfmodel` and `python -m perfmodel`."""

import gc


def main() -> None:
    # Imports make many objects that stay, which the collector would look through again and again.
    gc.set_threshold(100_000)
    try:  # imported here so that an early Ctrl-C shows no traceback either
        from perfmodel.cli.main import main as start

        start()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
