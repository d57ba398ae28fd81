"""One module for each `ofenet` command: flags in, text out. No other package prints."""
