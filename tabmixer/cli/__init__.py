"""The command line. It parses first and imports later, so that help and bad input are answered at once."""
