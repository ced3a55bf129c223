"""Every limit on size. Input past one is refused before any work is spent on it."""

MAX_TOPICS = 1000
MAX_LEVELS = 64  # per topic
MAX_CELLS = 8192  # levels, summed over topics
MAX_NAME_CHARS = 200  # of a topic, a level or a segment
MAX_SEGMENTS = 256
MAX_MAP_SIDE = 32
MAX_ID_BYTES = 512
MAX_MESSAGE_BYTES = 256 * 1024
MAX_BATCH_BYTES = 1024 * 1024  # of one message that holds a batch of events
MAX_NESTING = 32
MAX_BODY_BYTES = 64 * 1024 * 1024
MAX_BATCH = 50_000  # profiles or user ids in one HTTP request
MAX_AHEAD_MS = 24 * 3600 * 1000
MAX_TOPICS_PER_EVENT = 16
MAX_DEVICES = 32  # anonymous ids of one person
MAX_AUDIENCES = 1000
MAX_RULE_CHARS = 2000
MAX_SEEDS = 1_000_000
MAX_CAMPAIGNS = 1000
MAX_PARTITIONS = 1024
MAX_SCALED_FROM = 65_535  # a reader with more views is kept as having this many
