"""Resumable, checksum-verified downloads into the Hugging Face cache.

`huggingface_hub.hf_hub_download` writes each attempt to a new temporary file, so it cannot resume and leaks
that file when killed. This module uses the hub's HTTP session, cache layout and lock files, with one partial
file per published file. It sends no token and no telemetry.
"""

import errno
import hashlib
import shutil
import ssl
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import constants, get_session, hf_hub_url
from huggingface_hub.utils import WeakFileLock

from engine.utils.errors import NetworkUnavailableError, WeightsError

_LOCK_TIMEOUT_SECONDS = 0.2  # Progress is reported between attempts, which lets the caller cancel.


@dataclass(frozen=True)
class FileDownload:
    """One file of a model repository at a pinned revision, with its expected `size` in bytes and SHA-256."""

    repository: str
    revision: str
    name: str
    size: int
    sha256: str

    @property
    def path(self) -> Path:
        """Where the complete file is stored."""
        return self._repository_directory / "snapshots" / self.revision / self.name

    @property
    def partial_path(self) -> Path:
        return self._repository_directory / "blobs" / f"{self.sha256}.incomplete"

    @property
    def _repository_directory(self) -> Path:
        return Path(constants.HF_HUB_CACHE) / f"models--{self.repository.replace('/', '--')}"

    def download_file(self, report_byte_count: Callable[[int], None]) -> Path:
        """Download the missing bytes with HTTP range requests, verify the file and return `path`.

        An exception from `report_byte_count` stops the transfer and keeps the partial file for the next call.

        Raises:
            NetworkUnavailableError: Offline mode is on, or the server is unreachable.
            WeightsError: Any other failure. The message is a clause that names the cause and the remedy.
        """
        try:
            with ExitStack() as stack:
                while not self._try_lock(stack):
                    report_byte_count(self._get_partial_size())
                self.partial_path.parent.mkdir(parents=True, exist_ok=True)
                self.path.parent.mkdir(parents=True, exist_ok=True)
                is_complete = self._is_valid(self.path)  # Another process may have finished meanwhile.
                self._merge_partial_files(keep_longest=not is_complete)
                if not is_complete:
                    self._finish_partial_file(report_byte_count)
                    self.partial_path.replace(self.path.resolve())  # Repairs the blob behind a symlink.
        except BrokenPipeError:  # From the progress callback's output stream, not from the cache.
            raise
        except OSError as error:
            raise self._make_storage_error(error) from error
        return self.path

    def remove_orphaned_files(self) -> None:
        """Delete the partial files that can never be resumed, unless a download of this file is running."""
        with suppress(OSError), ExitStack() as stack:
            if self._list_partial_files() and self._try_lock(stack):
                self._merge_partial_files(keep_longest=not self.path.is_file())

    def _try_lock(self, stack: ExitStack) -> bool:
        """Hold the hub's own lock of this file until `stack` closes. Return False if it is taken."""
        directory = Path(constants.HF_HUB_CACHE) / ".locks" / self._repository_directory.name
        directory.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(
                WeakFileLock(directory / f"{self.sha256}.lock", timeout=_LOCK_TIMEOUT_SECONDS)
            )
        except TimeoutError:
            return False
        return True

    def _list_partial_files(self) -> list[Path]:
        return list(self.partial_path.parent.glob(f"{self.sha256}*.incomplete"))

    def _merge_partial_files(self, *, keep_longest: bool) -> None:
        """Delete the partial files, `hf_hub_download`'s included. The longest may become `partial_path`."""
        paths = sorted(self._list_partial_files(), key=lambda path: path.stat().st_size)
        longest_path = paths.pop() if paths and keep_longest else None
        for path in paths:
            path.unlink()
        if longest_path:
            longest_path.replace(self.partial_path)

    def _get_partial_size(self) -> int:
        try:
            return self.partial_path.stat().st_size
        except FileNotFoundError:
            return 0

    def _is_valid(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.size and compute_sha256(path) == self.sha256

    def _finish_partial_file(self, report_byte_count: Callable[[int], None]) -> None:
        is_resumed = self._get_partial_size() > 0
        while (offset := self._get_partial_size()) < self.size:
            if shutil.disk_usage(self.partial_path.parent).free < self.size - offset:
                raise OSError(errno.ENOSPC, "No space left on device")
            try:
                self._append_bytes(offset, report_byte_count)
            except WeightsError:
                if self._get_partial_size() <= offset:  # A connection that delivered data is reopened.
                    raise
        if self._is_valid(self.partial_path):
            return
        self.partial_path.unlink()
        if not is_resumed:
            raise WeightsError(
                f"{self.name} arrived with the wrong SHA-256 checksum and was deleted. Try again, and check "
                "any proxy or mirror (HF_ENDPOINT) that could alter it."
            )
        self._finish_partial_file(report_byte_count)  # The bytes of the earlier attempt may be corrupt.

    def _append_bytes(self, offset: int, report_byte_count: Callable[[int], None]) -> None:
        """Append the bytes from `offset` to the partial file, over one connection."""
        report_byte_count(offset)
        with closing(self._iterate_chunks(offset)) as chunks, self.partial_path.open("ab") as stream:
            for chunk in chunks:
                stream.write(chunk)
                stream.flush()
                offset += len(chunk)
                report_byte_count(offset)
                if offset > self.size:
                    break
        if offset < self.size:
            raise WeightsError(f"the server sent {offset:,} of {self.name}'s {self.size:,} bytes. Try again.")

    def _iterate_chunks(self, offset: int) -> Generator[bytes, None, None]:
        if constants.HF_HUB_OFFLINE:
            raise NetworkUnavailableError(
                "offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE, and try again."
            )
        url = hf_hub_url(self.repository, self.name, revision=self.revision)
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with (
            _translate_request_errors(),
            get_session().stream("GET", url, headers=headers, timeout=timeout) as response,
        ):
            if response.status_code not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
                raise WeightsError(f"the server answered HTTP {response.status_code}. Try again later.")
            # A server that ignores the range sends the whole file.
            position = offset if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            size = position + int(response.headers.get("Content-Length", self.size - position))
            if size != self.size:
                raise WeightsError(
                    f"the server offered {size:,} bytes as {self.name}, which has {self.size:,}. "
                    "Check any proxy or mirror (HF_ENDPOINT)."
                )
            for chunk in response.iter_bytes():
                yield chunk[max(0, offset - position) :]
                position += len(chunk)

    def _make_storage_error(self, error: OSError) -> WeightsError:
        directory = constants.HF_HUB_CACHE
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return WeightsError(
                f"the disk that holds {directory} is full. Free some space, or set HF_HOME to a directory "
                "on another disk."
            )
        return WeightsError(
            f"{directory} cannot be written ({error.strerror or error}). Set HF_HOME to a writable directory."
        )


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def _translate_request_errors() -> Iterator[None]:
    """Classify by the standard exception in the chain: the hub's HTTP client differs between its versions."""
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        detail = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, ImportError) and "socks" in detail.lower():
            raise WeightsError(
                "a SOCKS proxy is configured, and the socksio package that it needs is not installed. "
                "Run `pip install socksio`, or unset ALL_PROXY and HTTPS_PROXY."
            ) from error
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
            raise WeightsError(
                f"the server's TLS certificate was rejected ({detail}). Check the system clock, or set "
                "SSL_CERT_FILE to your proxy's certificate."
            ) from error
        if any(isinstance(cause, OSError) for cause in causes):
            raise NetworkUnavailableError(
                f"there is no connection to the server ({detail}). Check the network, and try again."
            ) from error
        raise WeightsError(f"the request failed ({detail}). Check any proxy, and try again.") from error
