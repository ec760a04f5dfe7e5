"""The entry point of `perfmodel` and `python -m perfmodel`."""


def main() -> None:
    try:  # imported here so that an early Ctrl-C shows no traceback either
        from perfmodel.cli.main import main as start

        start()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
