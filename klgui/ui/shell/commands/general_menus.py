"""The View, Analysis and Help menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu, QMessageBox, QWidget

import klgui
from klgui.runtime.messages import tr
from klgui.runtime.paths import get_kernel_cache_directory
from klgui.ui import theme
from klgui.ui.dialogs import prompts
from klgui.ui.documents import DocumentController
from klgui.ui.pages.menu_command import MenuCommand, StandardKey
from klgui.ui.shell.commands.language_menu import create_language_command
from klgui.ui.state import preferences
from klgui.ui.state.workspace import Workspace

_DESCRIPTION = tr("Wavelet-packet features, fuzzy selection and Karhunen-Loève projection for lab data.")
_GUIDE = tr("""\
1. Drop a folder with one sub-folder for each class, or a table. The analysis starts by itself.
2. The status line gives the accuracy on samples that the model had not seen, beside chance.
3. Click a point to see its sample, and choose an evidence map to see why it lies there.
4. Lasso points, then right-click to exclude or relabel them. Every change can be undone.
5. Export writes the projected features. Apply classifies new data with the same model.

Sort labels samples in a gallery, and watches a folder for new files.
Inspect looks inside images: Regions measures phases, Defects learns from good parts, and Objects outlines cells.

In a plot, the wheel zooms, Home shows everything, and the arrow keys step through the selection.
Alt+1 to Alt+3 switch between the pages, and Ctrl+1 to Ctrl+9 between the tabs of Analyse.
Pick axes, above the eigenvalues, keeps any axes you click.""")


def create_general_commands(
    window: QWidget,
    workspace: Workspace,
    documents: DocumentController,
    reset_layout: Callable[[], None],
    populate_apply_menu: Callable[[QMenu], None],
) -> dict[str, MenuCommand]:
    """Create the commands of the View, Analysis and Help menus, by name."""

    def set_theme(mode: theme.ThemeMode) -> None:
        preferences.write_preference("theme", mode)
        theme.apply_theme(mode)

    def populate_themes(menu: QMenu) -> None:
        titles: dict[theme.ThemeMode, str] = {"system": tr("As the system"), "light": tr("Light"), "dark": tr("Dark")}
        for mode, text in titles.items():
            action = menu.addAction(text, partial(set_theme, mode))
            action.setCheckable(True)
            action.setChecked(theme.get_theme().mode == mode)

    def clear_cache() -> None:
        for path in get_kernel_cache_directory().glob("*/*.nb[ci]"):
            path.unlink(missing_ok=True)
        documents.message_posted.emit(tr("Cache cleared. The next start compiles the kernels again."))

    def bind_message(title: str, text: str) -> Callable[[], None]:
        return partial(prompts.show_message, window, title, text, QMessageBox.Icon.NoIcon)

    move_current = workspace.selection.move_current
    about = f"klgui {klgui.__version__}\n\n{_DESCRIPTION}"
    return {
        "previous": MenuCommand(
            tr("&Previous sample"), tr("Step back through the selection"), partial(move_current, -1),
            shortcut="Alt+Left", is_enabled=lambda: workspace.context,
        ),
        "next": MenuCommand(
            tr("&Next sample"), tr("Step on through the selection"), partial(move_current, 1),
            shortcut="Alt+Right", is_enabled=lambda: workspace.context,
        ),
        "theme": MenuCommand(tr("&Theme"), tr("Light or dark"), populate_menu=populate_themes),
        "language": create_language_command(window, workspace, documents),
        "reset layout": MenuCommand(
            tr("&Reset layout"), tr("Return the panels to their default sizes"), reset_layout,
            is_enabled=lambda: workspace.context or workspace.saved_analysis,
        ),
        "apply": MenuCommand(
            tr("&Apply to new data"), tr("Project and classify other data with this model"), None,
            "play-box-multiple-outline", is_enabled=lambda: workspace.pipeline, populate_menu=populate_apply_menu,
        ),
        "manual": MenuCommand(
            tr("Make the choice &manual"), tr("Turn what Automatic chose into settings"),
            workspace.apply_manual_recipe, is_enabled=workspace.get_manual_recipe,
        ),
        "cancel": MenuCommand(
            tr("&Cancel"), tr("Stop all work"), workspace.cancel_jobs, "close", "Ctrl+.", workspace.job_runner.is_busy
        ),
        "resume": MenuCommand(
            tr("&Resume"), tr("Go on after a cancel"), workspace.resume_jobs, "", "F5", lambda: workspace.context
        ),
        "clear cache": MenuCommand(tr("C&lear the disk cache"), tr("Delete the compiled kernels"), clear_cache),
        "guide": MenuCommand(
            tr("&Quick guide"), tr("The main steps"), bind_message(tr("Quick guide"), _GUIDE),
            shortcut=StandardKey.HelpContents,
        ),
        "about": MenuCommand(tr("&About klgui"), tr("The version"), bind_message(tr("About klgui"), about)),
    }  # fmt: skip
