"""The package's optional extras."""


def format_install_command(extra: str) -> str:
    """Return the README's command that installs the `klgui` program with `extra`."""
    return f'uv tool install --python 3.14 --compile-bytecode "klgui[{extra}] @ git+URL"'
