"""`python -m warmfeed`."""

from warmfeed.cli import main

main()
