"""Starts klgui from a checkout."""

from klgui.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
