"""The `outrider` command."""

import sys


def main() -> None:
    if sys.argv[1:] == ["hook"]:  # it runs on every tool call, so it cannot wait for the other commands' libraries
        from outrider_server.hook.process import main
    else:
        from outrider_server.cli import main
    main()


if __name__ == "__main__":
    main()
