"""Reading covers and videos: their pictures, the text on them, and speech."""
