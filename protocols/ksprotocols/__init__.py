"""What the parts of ksreplay agree on: frames, AES records and the timing table."""
