"""Names that the command line offers, apart from all that is slow to import."""

from typing import Literal

Judge = Literal["clickbait", "spam", "offence", "garbled", "copy", "poor_cover", "sentiment", "lifetime"]
Learnable = Literal["language", "syntax", "dictionary", "entities", "categories", Judge]
Effort = Literal["quick", "standard", "thorough"]
Part = Literal["feed", "tags", "signals"]
DateOrder = Literal["day-first", "month-first"]
Strategy = Literal["merged", "generate-then-fall-back"]
Role = Literal["editor", "admin"]
OWNER = "admin"  # logs in to the dashboard with the API key
