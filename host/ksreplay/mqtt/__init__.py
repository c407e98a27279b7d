"""Runs published to an MQTT broker, and watched from it. docs/mqtt.md is the manual."""
