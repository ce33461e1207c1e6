"""The implementation of install.py. It needs only the standard library of Python 3.7."""
