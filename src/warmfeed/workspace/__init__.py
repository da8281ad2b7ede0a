"""The verbs that Python and the CLI share."""
