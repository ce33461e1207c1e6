#!/usr/bin/env python3
"""Installs Unwire. Run it with Python 3.7 or later; `--help` and docs/install.md list the options."""

from unwire_installer.main import main

if __name__ == "__main__":
    main()
