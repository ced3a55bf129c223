import pytest

from cordstream.config import load_config, parse_config
from cordstream.schema.errors import InputError

SCHEMA = '[schema]\nlevels = ["no", "yes"]\ntopics = ["a", "b"]\n'


def test_the_environment_overrides_a_file_saved_on_windows(tmp_path):
    (file := tmp_path / "c.toml").write_bytes(
        (SCHEMA + "[model]\nsegments = 3\n").replace("\n", "\r\n").encode("utf-8-sig")
    )
    environ = {
        "CORDSTREAM_MODEL__SEGMENTS": "auto",
        "CORDSTREAM_SCHEMA__TOPICS": '["x"]',
        "CORDSTREAM_SUMMARY__MEMORY": "1MiB",
        "CORDSTREAM_KAFKA__GROUP": "007",
        "CORDSTREAM_HTTP__READ_TOKEN": "12345",
        "CORDSTREAM_DATA": "not a key",
    }
    config = load_config(file, environ)
    assert (config.model.segments, config.schema.build().names) == ("auto", ["x"])
    assert (config.summary.memory, config.kafka.group) == (2**20, "007")
    assert config.http.read_token.reveal() == "12345"
    assert "12345" not in repr(config)


def test_a_topic_may_differ_from_the_rest():
    table = '{name = "device", levels = ["pc", "tv", "phone"], ordered = false, weight = 2}'
    plain, device = (
        parse_config(SCHEMA.replace('"b"', table) + "positions = [0, 3]").schema.build().topics
    )
    assert (plain.positions, device.positions, device.ordered, device.weight) == (
        (0, 3),
        "equal",
        False,
        2,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nsegmnts = 3", "unknown key model.segmnts; did you mean 'segments'"),
        ('[model]\nsegments = "2"', "model.segments: write 2 without quotes"),
        ('[model]\nsegments = "all"', "'all' is not a number, or one of 'auto'"),
        ("[model]\nsegments\u00a0= 2", "line 2.*has a no-break space"),
        ("[modle]", "did you mean 'model'"),
        ("[http]\nexpire_after = '1d'", r"belongs in \[users\]"),
        (
            "[model]\nrefine_every = 60",
            "model.refine_every: expected a positive number with a unit",
        ),
        ("[model]\nsegments = 257", "model.segments: Expected `int` <= 256"),
        ("[model", "not valid TOML"),
        (SCHEMA.replace('"b"', '"a"'), "topic 'a' is listed twice"),
        (SCHEMA.replace('"yes"', "1"), "all names or all numbers"),
        (SCHEMA.replace('"no", "yes"', str(list(range(65)))[1:-1]), "2 to 64 levels"),
        (SCHEMA.replace('"a", "b"', str([f"t{t}" for t in range(1001)])[1:-1]), "1 to 1000 topics"),
        ("[http]\nread_token = 'a'\nadmin_token = 'a'", "must differ"),
        ("[http]\nread_token_file = 'missing'", "cannot read missing"),
        ("[kafka]\nsasl_username = 'a'", "go together"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_key_and_the_cure(text, message):
    with pytest.raises(InputError, match=message):
        parse_config(text)
