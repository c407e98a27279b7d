"""The option that `send` and `sweep` share."""

import click

mqtt_option = click.option(
    "--mqtt",
    metavar="URL",
    help="Publish progress and rows to mqtt[s]://[USER@]HOST[:PORT][/PREFIX][?ca=FILE]. "
    "KSREPLAY_MQTT_PASSWORD holds the password.",
)
