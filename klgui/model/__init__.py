"""Recipes, fitting, held-out evaluation and saved analyses."""
