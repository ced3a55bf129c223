from types import SimpleNamespace

import pytest

from cordstream.config import parse_config
from cordstream.transports.files import open_source

NOW = 1_800_000_000_000


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read text, bytes or a file to its end. `profiles` and `ts` hold each user's last."""
    scratch = tmp_path_factory.mktemp("files") / "data"

    def read(content, config="", **options):
        path = scratch if isinstance(content, str | bytes) else content
        if path is scratch:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = SimpleNamespace(profiles={}, ts={})
        with open_source(str(path), parse_config(config), NOW, **options) as result.source:
            for batch in result.source.batches():
                assert ((batch.levels < result.source.schema.sizes) | (batch.levels == 255)).all()
                ids = batch.ids.strings()
                result.profiles.update(zip(ids, batch.levels.tolist(), strict=True))
                result.ts.update(zip(ids, batch.ts.tolist(), strict=True))
        result.notes, result.rejections = "\n".join(result.source.notes), result.source.rejections
        result.topics = result.source.schema.names
        return result

    return read
