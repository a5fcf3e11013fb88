"""The feature families, and the stages that score and select their features."""
