"""The Sort page."""

from klgui.ui.pages.mode_page import ModePage


class SortPage(ModePage):
    """Label samples in a gallery, or review new data."""

    def _refresh_view(self) -> None:
        super()._refresh_view()
        # The other modes become available during labeling, and a tab bar that appeared then would move the gallery.
        self.mode_tabs.setVisible(self.mode_tabs.isTabEnabled(0))
