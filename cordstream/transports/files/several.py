"""Several files of profiles, read as one. A later file's profile replaces an earlier one's."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.transports.files.source import Request, Source, naming


class SeveralSources(Source):
    """The first file gives the schema."""

    def __init__(self, request: Request, first: Source, open: Callable[[Request], Source]) -> None:
        super().__init__(request)
        self._first, self._open, self._lines = first, open, list[str]()
        self.schema, self.findings, self.notes = first.schema, first.findings, first.notes
        self.counts_clicks = first.counts_clicks

    def batches(self) -> Iterator[ProfileBatch]:
        return self._read()

    def report(self) -> list[str]:
        return self._lines or self._first.report()

    def _read(self) -> Iterator[ProfileBatch]:
        for file in self._files():
            request = replace(self._request, file=file, schema=self.schema, more=())
            with naming(file.name):
                source = self._first if file is self._request.file else self._open(request)
                if source.has_events:
                    raise InputError(
                        "holds events, unlike the first file; give each kind by itself"
                    )
                if source.numbered:
                    raise InputError("has no user ids, so its users would replace the other files'")
            for batch in source.batches():
                self.watch(self.progress)
                yield batch
            self.accepted, self.rejected = (
                self.accepted + source.accepted,
                self.rejected + source.rejected,
            )
            self._lines += source.report()
