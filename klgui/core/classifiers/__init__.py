"""Decision rules and novelty detection in the projected space."""
