"""The local web page of `radarshot serve`: view and label echoes, test the recognizer, and download it."""
