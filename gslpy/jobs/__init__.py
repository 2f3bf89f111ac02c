"""The one layer beneath the steps: resuming, shards and launchers."""
