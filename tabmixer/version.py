"""Here, and not only in the installed metadata, so that a checkout runs without being installed."""

VERSION = "0.2.0"
