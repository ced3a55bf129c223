"""The names of the Kafka topics."""

from cordstream.config.sections import KafkaSettings


class TopicNames:
    def __init__(self, settings: KafkaSettings) -> None:
        self.profiles, self.memberships = settings.profiles, settings.memberships
        self.inputs = [*filter(None, (settings.profiles, settings.events, settings.outcomes))]
        self.events, self.outcomes = settings.events, settings.outcomes
        self.segments = f"{settings.memberships}.segments"
        self.dead_letters = f"{settings.memberships}.dead-letters"
        # The workers' own. Whoever the group gives partition N of `homes` owns home N.
        self.homes = f"{settings.memberships}.homes"
        self.changelog = f"{settings.memberships}.changelog"
        self.control = f"{settings.memberships}.control"
