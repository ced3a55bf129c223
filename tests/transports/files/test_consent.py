import pytest

from cordstream.config import parse_config
from cordstream.schema.batch import ERASE, PROFILE, REFUSE
from cordstream.schema.errors import InputError
from cordstream.transports.files import open_source
from tests.support.consent import TCF

SCHEMA = '[schema]\nlevels = ["low", "high"]\ntopics = ["news"]\n'
REQUIRED = "[consent]\nrequired = true\n"
SIGNALS = {
    "gives": ("TRUE", ""),
    "gives-by-tcf": (TCF[1, 3, 4], "false"),
    "silent": ("", ""),
    "refuses": ("false", ""),
    "refuses-by-tcf": (TCF[1, 3], ""),
    "refuses-by-gpc": ("true", "true"),
    "unreadable": ("maybe", ""),
}
WIDE = "user,news,consent,gpc\n" + "".join(
    f"{user},{('low', 'high')[n % 2]},{consent},{gpc}\n"
    for n, (user, (consent, gpc)) in enumerate(SIGNALS.items())
)
LONG = WIDE.replace(",low,", ",news,low,").replace(",high,", ",news,high,")
LONG = LONG.replace("user,news,", "user,topic,level,")


def kinds_in(folder, text, config):
    (path := folder / "table.csv").write_text(text)
    with open_source(str(path), parse_config(config), 1_800_000_000_000) as source:
        rows = [zip(b.ids.strings(), b.kinds.tolist(), strict=True) for b in source.batches()]
        return source.schema.names, dict(row for part in rows for row in part)


@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize("config", ["", SCHEMA, REQUIRED])
def test_a_table_of_levels_heeds_consent_as_messages_do(tmp_path, table, config):
    expected = {
        user: PROFILE if user.startswith(("gives", "silent")) else ERASE for user in SIGNALS
    }
    if config == REQUIRED:
        del expected["silent"]
    assert kinds_in(tmp_path, table, config) == (["news"], expected)


def test_a_dated_refusal_needs_no_readable_levels(tmp_path):
    table = "user,news,ts,consent\na,?!,2026-01-01T00:00:00Z,false\nb,low,2026-01-01T00:00:00Z,\n"
    assert kinds_in(tmp_path, table, SCHEMA)[1] == {"a": REFUSE, "b": PROFILE}


def test_a_survey_question_about_consent_is_no_signal(tmp_path):
    table = "user,news,Consent\na,low,I agree\nb,high,I agree\n"
    assert kinds_in(tmp_path, table, SCHEMA)[1] == {"a": PROFILE, "b": PROFILE}
    with pytest.raises(InputError, match="has no consent signals"):
        kinds_in(tmp_path, table, SCHEMA + REQUIRED)
