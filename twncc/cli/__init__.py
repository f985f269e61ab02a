"""The command line: one thin module per command, with heavy imports inside the command."""

from importlib import import_module

import click

from twncc import __version__

_MODULES = {
    "demo": "demo",
    "train": "train",
    "import": "import_",
    "run": "run",
    "cse": "cse",
    "gen": "gen",
    "sim": "sim",
    "synth": "synth",
    "report": "report",
    "sweep": "sweep",
}


class _Commands(click.Group):
    """Lists the commands in the order of the work, and imports only the one that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = import_module(f"twncc.cli.{_MODULES[cmd_name]}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="twncc")
def main() -> None:
    """Compile ternary-weight neural networks to streaming Verilog."""
