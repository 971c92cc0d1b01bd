import click

from ccmux_client.targets import chosen_host


@click.command()
def demo() -> int:
    """Try the dashboard on recordings of agents.

    It needs no agent, uses a server of its own, and leaves nothing behind. With no terminal it prints events.
    """
    if chosen_host():
        raise click.UsageError("the demo runs on this machine; leave out --host")
    from ccmux_client.demo.tour import run_demo

    return run_demo()
