"""Tables of past decisions: reading, checking and holding them."""
