"""Confirmation of large weight downloads."""

from collections.abc import Callable, Sequence
from functools import partial

from engine.models.method import Method
from engine.networks.weights import LARGE_DOWNLOAD_MEGABYTES, format_size
from engine.regions.download_size import estimate_download_megabytes
from engine.regions.extractor import Extractor
from engine.types.dataset import Photo
from engine.utils.errors import Progress, WeightsError
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.values import Notice, NoticeAction

DOWNLOAD_TOPIC = "download"
DOWNLOAD_SOURCE_TEXT = "downloaded once from huggingface.co. Your photos and words stay on this computer."


def create_extractor(state: AppState, method: Method) -> Extractor:
    return Extractor(method.descriptor, method.levels, runtime=state.options)


def confirm_download(
    state: AppState,
    notices: NoticeController,
    method: Method,
    inputs: tuple[Sequence[Photo], Sequence[str]],
    purpose: str,
    on_ready: Callable[[], object],
    on_prompted: Callable[[], object] = lambda: None,
) -> None:
    """Call `on_ready` once the (photos, texts) in `inputs` can be analyzed without a large download.

    If a large download is needed, offer it in a notice that starts with `purpose`, and call `on_prompted`.
    """
    extractor = create_extractor(state, method)

    def start_download() -> None:
        notices.dismiss_notice(DOWNLOAD_TOPIC)
        task = partial(_prepare_networks, create_extractor(state, method))
        state.jobs.start_job("weights", "Fetching the weights", task, lambda _: on_ready(), on_failed)

    def on_failed(error: Exception) -> None:
        if isinstance(error, WeightsError):
            directory_action = NoticeAction("Choose the weights’ folder…", "weights")
            notices.show_notice(
                Notice(
                    DOWNLOAD_TOPIC, str(error), (directory_action, NoticeAction("Try again", start_download))
                )
            )
        else:
            state.failed.emit(error)

    def on_size_estimated(megabytes: int) -> None:
        if megabytes <= LARGE_DOWNLOAD_MEGABYTES:
            on_ready()
            return
        size = format_size(megabytes)
        text = f"{purpose} needs the {method.descriptor} descriptor’s weights: {size}, {DOWNLOAD_SOURCE_TEXT}"
        notices.show_notice(Notice(DOWNLOAD_TOPIC, text, (NoticeAction(f"Download {size}", start_download),)))
        on_prompted()

    notices.dismiss_notice(DOWNLOAD_TOPIC)
    if extractor.descriptor.text_network:
        state.jobs.start_job(
            DOWNLOAD_TOPIC,
            purpose,
            partial(_estimate_megabytes, extractor, *inputs),
            on_size_estimated,
            use_process=False,
        )
    else:
        on_ready()


def _estimate_megabytes(
    extractor: Extractor, photos: Sequence[Photo], texts: Sequence[str], progress: Progress
) -> int:
    # With a weights directory nothing is downloaded; a missing file raises `WeightsError` later.
    return 0 if extractor.runtime.weights else estimate_download_megabytes(extractor, photos, texts)


def _prepare_networks(extractor: Extractor, progress: Progress) -> None:
    extractor.prepare_networks(progress)
