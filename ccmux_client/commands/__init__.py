"""The subcommands of `ccmux`."""
