"""A stand-in for Grafana Alloy's pyroscope.scrape, which neither Debian nor conda-forge packages.
It follows the rules of Alloy's package fastdelta."""

from collections import Counter

from support.profile import Profile, check_for_stores

USER_AGENT = "Alloy/v1.10.0 (linux; docker)"


class Alloy:
    """Scrapes one profile. `stored` is what Pyroscope would hold of the sample type `kind`."""

    def __init__(self, shop, name, kind, user_agent=USER_AGENT):
        self.shop, self.name, self.kind, self.user_agent = shop, name, kind, user_agent
        self.stored = 0
        self.raw, self.rows = b"", Counter()
        self._seen = {}  # Alloy never forgets a row.
        self.first_total = self.scrape().total(kind)
        self.stored = 0  # It sends nothing of the first scrape.

    def scrape(self) -> Profile:
        reply = self.shop.ask(f"/debug/pprof/{self.name}", headers={"User-Agent": self.user_agent})
        assert (reply.status, reply.headers["Content-Type"]) == (200, "application/octet-stream")
        check_for_stores(reply.body)
        self.raw, self.rows, profile = reply.body, Counter(), Profile(reply.body)
        for sample in profile.samples:
            addresses = tuple(frame.address for frame in sample.frames if not frame.inlined)
            self.rows[addresses, frozenset(sample.labels.items())] += sample.values[self.kind]
        for key, value in self.rows.items():
            # Pyroscope drops a sample with a negative value.
            self.stored += max(0, value - self._seen.get(key, 0))
            self._seen[key] = value
        return profile
