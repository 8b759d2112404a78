"""Training of the marking detector and the marking segmenter."""
