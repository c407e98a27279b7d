"""One module per subcommand, holding a click command named `command`.

A module imports only click at its top, so that help and usage errors are quick.
"""
