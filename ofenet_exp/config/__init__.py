"""From the words of a command line to checked settings. No other package knows Hydra."""
