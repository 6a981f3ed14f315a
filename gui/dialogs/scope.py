"""The drop-down list that selects the photos of an export."""

from collections.abc import Callable, Sequence

from engine.types.dataset import Photo
from gui.state.app_state import AppState
from gui.widgets.controls import ChoiceBox


class ScopeBox(ChoiceBox):
    def __init__(
        self, state: AppState, on_chosen: Callable[[], object] | None = None, *, default_to_all: bool = False
    ) -> None:
        """Preselect all photos if `default_to_all`, despite any filter; else the selected photos."""
        self._state = state
        assert state.dataset and state.photo_index is not None
        photo_count = len(state.dataset.photos)
        self._indices_by_scope: dict[str, Sequence[int]] = {
            "photo": [state.photo_index],
            "selected": state.selected_indices,
            "listed": state.listed_indices,
            "all": range(photo_count),
        }
        options = [("This photo", "photo")]
        if len(state.selected_indices) > 1:
            options.append((f"The {len(state.selected_indices):,} selected photos", "selected"))
        if len(state.listed_indices) not in (0, photo_count):
            options.append((f"The {len(state.listed_indices):,} listed in the browser", "listed"))
        options.append((f"All {photo_count:,} photos", "all"))
        super().__init__("Photos", options, on_chosen)
        self.set_value(
            "all" if default_to_all else "selected" if len(state.selected_indices) > 1 else "photo"
        )

    @property
    def photos(self) -> list[Photo]:
        return [self._state.get_photo(index) for index in self._indices_by_scope[self.value]]
