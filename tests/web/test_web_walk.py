"""A seeded walk through views, filters, ranges, Back and reload. After each step the page shows
what the commands give for its address."""

import random

import pytest
from web_support import serve, start_shop

from support import wait_until

STEPS = 45
FILTERS = {
    "focus": ["ring_up", "price_order|main"],
    "ignore": ["add_up", "tidy_up"],
    "hide": ["clerk", "libc"],
    "show_from": ["clerk"],
    "tagfocus": ["thread=clerk"],
}
VIEWS = ["flame", "flame", "top", "top", "calls", "source", "compare", "compare", "graph"]
VIEWS += ["overview", "locks", "threads", "heat", "memory"]
PICKER = "select[aria-label='Profile and sample type']"


class Walk:
    def __init__(self, page, sonde, source, views, seed):
        self.page, self.sonde, self.source, self.views = page, sonde, source, views
        self.random = random.Random(seed)
        self.compared = 0

    def change_view(self):
        before, view = self.page.route, self.random.choice(self.views)
        self.page.click(f"#tab-{view}")
        after = self.page.route
        if "@" not in before.get("profile", "") and "@" in after.get("profile", ""):
            before["profile"] = after["profile"]  # A live program's has just been captured.
        assert after == before | {"view": view}

    def choose_profile(self):
        name = self.random.choice(["cpu", "cpu", "heap", "allocs", "mutex"])
        if self.page.on(PICKER, "isVisible"):
            labels = self.page.texts(f"optgroup[label={name}] option")
            self.page.choose("Profile and sample type", self.random.choice(labels))

    def add_filter(self):
        name = self.random.choice(list(FILTERS))
        if self.page.on("button[title^=Filters]", "isVisible"):
            self.page.press("f")
            self.page.on(f"input[name={name}]", "fill", self.random.choice(FILTERS[name]))
            self.page.press("Enter")

    def remove_choice(self):
        if chips := self.page.on_all(".chip, .time-chip", "(e) => e.id"):
            self.page.click(f"#{self.random.choice(chips)}")

    def drag_range(self):
        self.page.drag(*(self.page.curve_point(self.random.random() * 0.3) for _ in range(2)))

    def drag_base(self):
        self.page.call("keyboard.down", "Shift")
        self.drag_range()
        self.page.call("keyboard.up", "Shift")

    def shape_graph(self):
        if self.page.route["view"] == "flame":
            self.page.on("#tab-flame", "focus")
            self.page.press(*self.random.choice([["i"], ["ArrowDown", "ArrowDown", "Enter"]]))
            if self.page.on("[aria-label='Break down by']", "isVisible"):
                self.page.choose("Break down by", self.random.choice(["nothing", "thread"]))

    def go_back(self):
        if self.page.evaluate("navigation.canGoBack"):
            self.page.back()

    def reload(self):
        before = self.page.route
        self.page.reload()
        assert self.page.route == before

    def table(self, route):
        """What `top` gives for the state in the address."""
        words = [f"-{name}={route[name]}" for name in [*FILTERS, "sample_index"] if name in route]
        if "range" in route and "base_range" in route:
            words += ["-diff_base", f"{self.source}@{route['base_range']}"]
        source = f"{self.source}@{route['range']}" if "range" in route else self.source
        profile = route.get("profile", "cpu").partition("@")[0]
        return self.sonde.top("-trim=false", "--profile", profile, *words, source)

    def check(self):
        page, route = self.page, self.page.route
        page.paint()
        assert page.take_problems() == []
        assert page.texts("[role=alert]") == []
        assert page.on_all(
            "main :is(.notice, tbody tr, .place, .headline, canvas, .drawing a)",
            "(e) => e.checkVisibility()",
        ).count(True), "the view is blank"
        is_compared = "range" in route and "base_range" in route
        if route["view"] not in ["flame", "top", "calls", "source"] + ["compare"] * is_compared:
            return
        table = self.table(route)
        total = sum(row["flat"] for row in table["rows"])
        self.compared += bool(table["rows"])
        if route["view"] == "top":
            assert page.values(".legend") == [table["total"]]
            assert sorted(page.rows()) == sorted(
                (r["name"], r["flat"], r["cum"]) for r in table["rows"]
            )
        elif route["view"] == "compare":
            assert page.values(".totals") == [total]
        elif route["view"] == "flame" and not page.texts(".flame.empty"):
            page.evaluate("document.querySelector('.flame .surface').scrollTop = 0")
            assert page.hover_box(0.5, 0)[3 if is_compared else 1] == total
        elif page.texts(".function-heading"):
            row = table["by_name"][page.text(".function-heading strong")]
            assert page.values(".function-heading") == [row["flat"], row["cum"]]
        else:
            assert table["rows"] == []

    def run(self):
        actions = [self.change_view] * 4 + [self.choose_profile, self.remove_choice] * 2
        actions += [self.add_filter, self.drag_range, self.drag_base, self.shape_graph]
        actions += [self.go_back, self.reload]
        deck = actions * (STEPS // len(actions) + 1)
        self.random.shuffle(deck)
        for action in deck[:STEPS]:
            action()
            print(action.__name__, self.page.route)
            self.check()
        assert self.compared > 0


@pytest.mark.slow
def test_a_walk_over_a_running_program_and_over_its_recording(page, sonde):
    """The program rests meanwhile, so a capture equals what a command fetches later."""
    shop, folder = start_shop(sonde, "rest", "--mutex-fraction", 1, "--trace")
    shop.wait_for_output("resting")
    live = f"pid:{shop.pid}"

    def is_asleep():
        return all(
            thread["state"] != "running" for thread in sonde.json("threads", live)["threads"]
        )

    wait_until(is_asleep, "rest")
    page.open(serve(sonde, live), view="flame")
    Walk(page, sonde, live, VIEWS, seed=1).run()
    page.call("goto", "about:blank")
    shop.wait()
    page.open(serve(sonde, folder), view="flame")
    Walk(page, sonde, folder, [*VIEWS, "trace", "timeline"], seed=2).run()
