"""The version and the settings behind an exported table."""

from klgui.model.fitting.pipeline import Pipeline
from klgui.model.recipes.recipe import Recipe
from klgui.runtime.messages import tr
from klgui.version import __version__


def describe_provenance(pipeline: Pipeline) -> tuple[str, ...]:
    """Return the notes that name the version of klgui and the settings of `pipeline`."""
    settings = format_recipe_settings(pipeline.recipe)
    return (tr("Made by klgui {version} with {settings}.", version=__version__, settings=settings),)


def format_recipe_settings(recipe: Recipe) -> str:
    """Format the explicit settings as NAME=VALUE, with only the length of a manual selection."""
    return ", ".join(
        tr("{name}=({count} by hand)", name=name, count=len(value)) if isinstance(value, tuple) else f"{name}={value}"
        for name, value in recipe.get_explicit_settings().items()
    )
