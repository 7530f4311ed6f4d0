"""specdec is a command-line tool. Its modules are private: it has no Python API."""

__version__ = "0.3.0"
