"""The `lowtide` command."""

import gc


def main() -> None:
    # Importing makes many objects and no garbage; collecting meanwhile only delays the start.
    gc.set_threshold(150_000, 10, 10)
    from lowtide.cli.main import cli

    cli(prog_name="lowtide")


if __name__ == "__main__":
    main()
