"""Tables of pairs and their scores, which are all that a black-box matcher gives."""
