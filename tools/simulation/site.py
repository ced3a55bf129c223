"""A publisher's config, as it changes over time."""

from tests.support.daemons import toml

EXPIRE_AFTER_S = 100_000


class Site:
    """Topics are told apart by a number, which outlasts renames and is never used again."""

    def __init__(self, rng, kafka):
        self._rng, self._kafka = rng, kafka
        self.clicks = rng.random() < 0.7
        self.half_life_s = rng.choice([None, 48_011])
        self.names = {number: [name] for number, name in enumerate("abcd")}  # oldest first
        self.sizes, self._removed, self._was = dict.fromkeys(self.names, 4), [], {}

    def config(self):
        topics = [
            {"name": names[-1], "levels": list(range(self.sizes[n]))} | self._was.get(n, {})
            for n, names in self.names.items()
        ]
        sections = {
            "schema": {"topics": topics},
            "summary": {"max_entries": 8},
            "model": {"segments": 3, "map_side": 2, "min_segment_users": 2, "refine_every": "100w"},
            "users": {"expire_after": f"{EXPIRE_AFTER_S}s"},
        }
        if self.clicks:
            fading = {"half_life": f"{self.half_life_s}s"} if self.half_life_s else {}
            sections["events"] = {"max_views": 0} | fading
        kafka = {"kafka": {"outcomes": "outcomes"} | ({"events": "events"} if self.clicks else {})}
        return toml(sections | (kafka if self._kafka else {}))

    def change(self):
        """Returns what changed. Each change also drops the `was` of the one before."""
        rng, self._was = self._rng, {}
        number, new = rng.choice(list(self.names)), len(self.sizes)
        kinds = ["rename", "rename", "add", "reorder"] + ["remove"] * (len(self.names) > 2)
        kinds += ["add back"] * 3 * bool(self._removed)
        kinds += ["clicks on"] * 6 * (not self.clicks)
        match kind := rng.choice(kinds):
            case "rename":
                self._was[number] = {"was": self.names[number][-1]}
                self.names[number].append(self.names[number][-1] + "x")
            case "add":
                self.names[new], self.sizes[new] = [f"new{new}"], 4
            case "add back":
                self.names[new], self.sizes[new] = [self._removed.pop()], rng.choice([3, 4])
            case "remove":
                self._removed.append(self.names.pop(number)[-1])
            case "reorder":
                self.names[number] = self.names.pop(number)
            case "clicks on":
                self.clicks = True
        return kind
