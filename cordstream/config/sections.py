"""Every section and key. Each key's description is its line in the manual."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from cordstream.model.settings import ModelSettings, SummarySettings
from cordstream.profiles.settings import (
    MIN_KEY_CHARS,
    ConsentSettings,
    EventSettings,
    InputSettings,
)
from cordstream.schema.audiences import IabId
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_PARTITIONS
from cordstream.schema.memberships import DEFAULT_MIN_WEIGHT
from cordstream.schema.topics import Level, Positions, Schema, Topic
from cordstream.schema.units import Duration, Secret

KafkaName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]

ClientOptions = dict[str, str | int | float | bool]


def address_of(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise InputError(f"listen must be HOST:PORT, as in 127.0.0.1:8470, not {listen!r}")
    return host.strip("[]"), int(port)


class TopicSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A table in `schema.topics`: a topic that differs from the rest."""

    name: Annotated[str, Meta(description="As messages and files spell it.")]
    levels: Annotated[tuple[Level, ...] | None, Meta(description="Its own scale.")] = None
    ordered: Annotated[bool, Meta(description="If false, any two levels are 1 apart.")] = True
    weight: Annotated[float, Meta(description="Multiplies its distances.")] = 1.0
    positions: Annotated[Positions | None, Meta(description="Its own spacing.")] = None
    was: Annotated[str | None, Meta(description="Its name in the state, after a rename.")] = None
    iab: Annotated[IabId | None, Meta(description="Its id in the IAB Audience Taxonomy 1.1.")] = (
        None
    )
    iab_from: Annotated[
        Level | None, Meta(description="The least level that has that id. Default: the middle one.")
    ] = None


class SchemaSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[schema]`: the topics and their scales."""

    topics: Annotated[
        tuple[str | TopicSettings, ...], Meta(description="Names, or tables of the keys below.")
    ]
    levels: Annotated[
        tuple[Level, ...] | None, Meta(description="The scale, lowest first: names or numbers.")
    ] = None
    positions: Annotated[
        Positions, Meta(description="Spacing: `equal`, `frequency`, or a number per level.")
    ] = "equal"

    def __post_init__(self) -> None:
        self.iab_topics()

    def iab_topics(self) -> dict[str, tuple[str, int]]:
        """By name: the id, and the least rank that has it."""
        found = {}
        for table, topic in zip(self._tables(), self.build().topics, strict=True):
            least = (
                topic.levels[len(topic.levels) // 2] if table.iab_from is None else table.iab_from
            )
            if least not in topic.levels or (table.iab and not topic.ordered):
                raise InputError(
                    f"topic {table.name!r}: `iab` needs an order, and `iab_from` a level"
                )
            if table.iab:
                found[table.name] = str(table.iab), topic.levels.index(least)
        return found

    def build(self) -> Schema:
        return Schema(tuple(map(self._topic, self._tables())))

    def renames(self) -> dict[str, str]:
        """Each renamed topic's former name."""
        return {table.name: table.was for table in self._tables() if table.was}

    def _tables(self) -> list[TopicSettings]:
        return [TopicSettings(name=t) if isinstance(t, str) else t for t in self.topics]

    def _topic(self, table: TopicSettings) -> Topic:
        levels = self.levels if table.levels is None else table.levels
        if levels is None:
            raise InputError(f"topic {table.name!r} has no scale: set schema.levels, or its own")
        # A list of positions belongs to the shared scale; a rule suits any ordered one.
        inherits = table.ordered and (table.levels is None or isinstance(self.positions, str))
        positions = table.positions or (self.positions if inherits else "equal")
        return Topic(table.name, levels, table.ordered, table.weight, positions)


class UserSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[users]`: how long profiles are kept."""

    expire_after: Annotated[
        Duration | None,
        Meta(description="Forget a user this long after their last view or profile."),
    ] = None


class HttpSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[http]`: the API and the dashboard."""

    listen: Annotated[str, Meta(description="Any address but loopback needs tokens.")] = (
        "127.0.0.1:8470"
    )
    workers: Annotated[int, Meta(ge=1, le=64, description="Processes that answer requests.")] = 1
    read_token: Annotated[Secret | None, Meta(description="For lookups and views.")] = None
    write_token: Annotated[Secret | None, Meta(description="For input and erasures.")] = None
    admin_token: Annotated[Secret | None, Meta(description="For everything.")] = None
    tls_certificate: Annotated[str | None, Meta(description="PEM chain; turns TLS on.")] = None
    tls_key: Annotated[str | None, Meta(description="PEM private key, in PKCS #8.")] = None
    min_weight: Annotated[
        float,
        Meta(ge=0, le=1, description="The least weight at which a second segment counts for ads."),
    ] = DEFAULT_MIN_WEIGHT
    segtax: Annotated[
        int | None, Meta(description="Your taxonomy's id, for OpenRTB: 500 or more.")
    ] = None
    provider: Annotated[str, Meta(description="The data provider's name, for OpenRTB.")] = (
        "cordstream"
    )

    def __post_init__(self) -> None:
        address_of(self.listen)
        tokens = [t.reveal() for t in (self.read_token, self.write_token, self.admin_token) if t]
        if len(set(tokens)) < len(tokens):
            raise InputError("the read, write and admin tokens must differ")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise InputError("tls_certificate and tls_key go together")
        if self.segtax is not None and self.segtax < 500:
            raise InputError(
                "segtax must be 500 or more, since lower ones are the IAB's and learned segments "
                "are not. For the IAB's, give topics and audiences an `iab` id"
            )


class PageSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[page]`: a listener for readers' browsers. It is off unless `listen` is set."""

    listen: Annotated[str | None, Meta(description="Such as `127.0.0.1:8471`.")] = None
    cookie: Annotated[str, Meta(description="The one that holds the anonymous id.")] = (
        "ajs_anonymous_id"
    )
    id_pattern: Annotated[
        str | None, Meta(description="A regex whose one group is the id, in a longer cookie.")
    ] = None
    origins: Annotated[tuple[str, ...], Meta(description="Of the pages that may ask.")] = ()
    secret: Annotated[Secret | None, Meta(description="For signed ids.")] = None
    rate: Annotated[int, Meta(ge=1, description="Requests a second from one address.")] = 100
    address_header: Annotated[
        str | None, Meta(description="The header in which your CDN gives the reader's address.")
    ] = None
    workers: Annotated[int, Meta(ge=1, le=64, description="Processes that answer requests.")] = 1
    tls_certificate: Annotated[str | None, Meta(description="PEM chain; turns TLS on.")] = None
    tls_key: Annotated[str | None, Meta(description="PEM private key, in PKCS #8.")] = None

    def __post_init__(self) -> None:
        if self.listen and address_of(self.listen) and not self.origins:
            raise InputError("set origins to those of your pages, such as https://www.example.org")
        for origin in self.origins:
            if not re.fullmatch(r"https?://[a-z0-9.:\[\]-]+", origin):
                raise InputError(
                    f"{origin!r} is no origin: it has a scheme and a host, and no more"
                )
        if self.secret and len(self.secret.reveal()) < MIN_KEY_CHARS:
            raise InputError(f"secret needs {MIN_KEY_CHARS} random characters or more")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise InputError("tls_certificate and tls_key go together")
        try:
            groups = re.compile(self.id_pattern or "()").groups
        except re.error as error:
            raise InputError(f"id_pattern: {error}") from None
        if groups != 1:
            raise InputError("id_pattern needs one group in parentheses")


class MirrorSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[mirror]`: for `cordstream mirror`."""

    prefix: Annotated[
        str, Meta(min_length=1, description="Of each user's key. Nothing else may use it.")
    ] = "cordstream:"
    group: Annotated[
        KafkaName | None,
        Meta(
            description="The mirrors' consumer group. Default: made from kafka.group and the URL."
        ),
    ] = None
    listen: Annotated[
        str | None, Meta(description="For probes and metrics. Default: 127.0.0.1:8472, if free.")
    ] = None
    username: Annotated[str | None, Meta(description="In Redis, unless the URL has it.")] = None
    password: Annotated[Secret | None, Meta(description="The same.")] = None
    tls_ca: Annotated[str | None, Meta(description="PEM authorities, for `rediss://`.")] = None
    tls_certificate: Annotated[str | None, Meta(description="PEM client certificate.")] = None
    tls_key: Annotated[str | None, Meta(description="PEM client key.")] = None


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[kafka]`: leave it out to take input over HTTP alone."""

    bootstrap: Annotated[str, Meta(min_length=1, description="Brokers, separated by commas.")] = (
        "127.0.0.1:9092"
    )
    group: Annotated[KafkaName, Meta(description="The consumer group.")] = "cordstream"
    profiles: Annotated[KafkaName, Meta(description="The input topic.")] = "profiles"
    events: Annotated[
        KafkaName | None, Meta(description="A topic of click events, read as `[events]` says.")
    ] = None
    outcomes: Annotated[
        KafkaName | None, Meta(description="A topic of impressions, clicks and conversions.")
    ] = None
    memberships: Annotated[
        KafkaName, Meta(description="The output topic. The others' names start with it.")
    ] = "memberships"
    format: Annotated[
        Literal["msgpack", "json", "avro"],
        Meta(description="Of what is written. With `avro`, all but memberships are in JSON."),
    ] = "msgpack"
    client: Annotated[
        Literal["auto", "kafka-python", "librdkafka"],
        Meta(description="`auto` takes librdkafka when the `fast` extra is installed."),
    ] = "auto"
    compression: Annotated[
        Literal["none", "gzip", "snappy", "lz4", "zstd"], Meta(description="Of what is written.")
    ] = "lz4"
    partitions: Annotated[
        int, Meta(ge=1, le=MAX_PARTITIONS, description="Of the input topic, if it must be made.")
    ] = 4
    replication: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Of the topics made. Default: 3, or every broker if there are fewer."),
    ] = None
    session_timeout: Annotated[
        Duration, Meta(description="How long a silent worker keeps its partitions.")
    ] = Duration(10)
    republish_rate: Annotated[
        int, Meta(ge=1, description="Most memberships a second sent for a new model.")
    ] = 200_000
    tls: Annotated[bool, Meta(description="Encrypt, and verify the brokers.")] = False
    tls_ca: Annotated[str | None, Meta(description="PEM authorities, if not the system's.")] = None
    tls_certificate: Annotated[str | None, Meta(description="PEM client certificate.")] = None
    tls_key: Annotated[str | None, Meta(description="PEM client key.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None,
        Meta(description="Turns SASL on."),
    ] = None
    sasl_username: Annotated[str | None, Meta(description="Or an OAuth client's id.")] = None
    sasl_password: Annotated[Secret | None, Meta(description="Or that client's secret.")] = None
    sasl_token_url: Annotated[str | None, Meta(description="For OAUTHBEARER.")] = None
    sasl_scope: Annotated[str | None, Meta(description="To ask for with the token.")] = None
    librdkafka: Annotated[
        ClientOptions, Meta(description="Further settings for that client, in its own spelling.")
    ] = {}
    kafka_python: Annotated[
        ClientOptions, Meta(description="The same for kafka-python, which always manages topics.")
    ] = {}

    def __post_init__(self) -> None:
        sasl = (self.sasl_mechanism, self.sasl_username, self.sasl_password)
        if any(sasl) and not all(sasl):
            raise InputError("sasl_mechanism, sasl_username and sasl_password go together")
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.sasl_token_url):
            raise InputError("OAUTHBEARER and sasl_token_url go together")
        if not self.tls and (self.tls_ca or self.tls_certificate or self.tls_key):
            raise InputError("tls_ca, tls_certificate and tls_key need tls = true")
        names = [*filter(None, (self.profiles, self.events, self.outcomes, self.memberships))]
        if len(set(names)) < len(names):
            raise InputError(
                "profiles, events, outcomes and memberships must be different Kafka topics"
            )

    @property
    def plain_format(self) -> Literal["msgpack", "json"]:
        """For what has no Avro schema."""
        return "msgpack" if self.format == "msgpack" else "json"


class RegistrySettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[schema_registry]`: for Avro, Protobuf and JSON Schema in Kafka. It has Confluent's API."""

    url: Annotated[str, Meta(pattern=r"^https?://[^@]+$", description="Without credentials.")]
    username: Annotated[str | None, Meta(description="Or an API key.")] = None
    password: Annotated[Secret | None, Meta(description="Or that key's secret.")] = None
    token: Annotated[Secret | None, Meta(description="A bearer token, in place of those.")] = None
    tls_ca: Annotated[str | None, Meta(description="PEM authorities, if not the system's.")] = None
    tls_certificate: Annotated[str | None, Meta(description="PEM client certificate.")] = None
    tls_key: Annotated[str | None, Meta(description="PEM client key.")] = None

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password) or (self.token and self.username):
            raise InputError("set username and password, or else token")


class LogSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[log]`: what goes to stderr."""

    level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="`debug` adds the Kafka clients' own warnings."),
    ] = "info"
    format: Annotated[
        Literal["auto", "text", "json"], Meta(description="`auto` is text on a terminal.")
    ] = "auto"


class Config(msgspec.Struct, frozen=True, kw_only=True):
    schema: SchemaSettings | None = None  # a state, or the file given to `fit`, can supply it
    summary: SummarySettings = field(default_factory=SummarySettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    users: UserSettings = field(default_factory=UserSettings)
    http: HttpSettings = field(default_factory=HttpSettings)
    page: PageSettings = field(default_factory=PageSettings)
    kafka: KafkaSettings | None = None
    mirror: MirrorSettings = field(default_factory=MirrorSettings)
    schema_registry: RegistrySettings | None = None
    log: LogSettings = field(default_factory=LogSettings)
    input: InputSettings = field(default_factory=InputSettings)
    events: EventSettings | None = None
    consent: ConsentSettings = field(default_factory=ConsentSettings)

    def __post_init__(self) -> None:
        if self.kafka and self.kafka.format == "avro" and not self.schema_registry:
            raise InputError('kafka.format = "avro" needs schema_registry.url')
        if self.page.listen == self.http.listen and address_of(self.http.listen)[1]:
            raise InputError("page.listen must differ from http.listen")

    @property
    def pseudonym_key(self) -> Secret | None:
        """The key that stored user ids may have been hashed with."""
        return self.events.key if self.events and self.events.pseudonymise is not False else None
