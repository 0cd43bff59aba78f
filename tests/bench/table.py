"""Runs contenders in turn, and turns their figures into the table's lines."""

import collections
import concurrent.futures
import dataclasses
import math
import os
import random
import statistics

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "KB": 1e3, "MB": 1e6, "k/s": 1e3, "M/s": 1e6,
         "%": 0.01}
COLUMNS = ("Row", "Work", "Under", "Base", "Figure", "Result", "Spread", "Target", "Met")
WIDTHS = (14, 38, 17, 10, 10, 10, 7, 11, 3)


@dataclasses.dataclass
class Target:
    limit: float
    at_least: bool = False
    is_distance: bool = False  # from a ratio of 1, either way

    def describe(self, suffix):
        if self.is_distance:
            return f"1 ± {self.limit:g}"
        return f"{'>=' if self.at_least else '<='} {self.limit:g}{suffix}"

    def judge(self, value, spread):
        value = abs(value - 1) if self.is_distance else value
        met = value >= self.limit if self.at_least else value <= self.limit
        return ("yes" if met else "NO") + ("?" if abs(value - self.limit) < spread else "")


def with_bases(contenders):
    return list(dict.fromkeys(
        each for contender in contenders for each in (contender.base, contender) if each))


def alternate(contenders, run, rounds):
    """{contender: [figure a round]}. A run's speed depends on what ran before it, so the order is
    random, and no contender follows itself and finds the caches warm."""
    order = with_bases(contenders)
    figures = {contender: [] for contender in order}
    for _ in range(rounds if order else 0):
        for contender in order:
            figures[contender].append(run(contender))
        last = order.pop()
        random.shuffle(order)
        order.insert(random.randint(1, len(order)), last)
    return figures


def together(contenders, run, rounds):
    """Like alternate, but a round's runs are all at once on one processor, so that they see the
    same speed. Each processor takes a share of the rounds. `run` gets the round's number too."""
    everyone = with_bases(contenders)

    def rounds_on(processor, numbers):
        os.sched_setaffinity(0, [processor])
        for number in numbers:
            with concurrent.futures.ThreadPoolExecutor(len(everyone)) as pool:
                runs[number] = {contender: pool.submit(run, contender, number)
                                for contender in random.sample(everyone, len(everyone))}

    runs = [None] * rounds
    processors = sorted(os.sched_getaffinity(0))
    with concurrent.futures.ThreadPoolExecutor(len(processors)) as pool:
        list(pool.map(rounds_on, processors,
                      [range(n, rounds, len(processors)) for n in range(len(processors))]))
    return {contender: [each[contender].result() for each in runs] for contender in everyone}


def across_lives(lives, combine=statistics.geometric_mean):
    """One figure for each life of the hosts, whose turns are alike in ways that lives are not."""
    figures = collections.defaultdict(list)
    for turns in lives:
        for contender, values in turns.items():
            figures[contender].append(combine(values))
    return figures


def mean_and_spread(values):
    """The mean, and two standard errors of it: about a 95% interval."""
    return statistics.fmean(values), 2 * statistics.stdev(values) / math.sqrt(len(values))


def quantity(value, unit):
    scaled = value / UNITS[unit]
    return f"{scaled:.0f} {unit}" if abs(scaled) >= 100 else f"{scaled:.3g} {unit}"


class Table:
    def __init__(self, markdown, is_control=False):
        self.is_control = is_control
        self.markdown = markdown
        self.row = ""
        self.write(COLUMNS)
        self.write("---" if markdown else "-" * width for width in WIDTHS)

    def write(self, cells):
        if self.markdown:
            print("| " + " | ".join(cells) + " |", flush=True)
        else:
            print("  ".join(map(str.ljust, cells, WIDTHS)).rstrip(), flush=True)

    def line(self, work, under, sides, value, spread, suffix, target):
        if self.is_control:
            under, target = "bare again", None
        verdict = (target.describe(suffix), target.judge(value, spread)) if target else ("", "")
        digits = 3 if abs(value) < 2 else 1
        self.write((self.row, work, under, *sides, f"{value:.{digits}f}{suffix}",
                    f"±{spread:.{digits}f}", *verdict))
        self.row = ""

    def ratio(self, work, under, bases, figures, unit, target=None):
        """The geometric mean of each round's figure over the same round's base."""
        mean, spread = mean_and_spread([math.log(a / b) for a, b in zip(figures, bases)])
        sides = [quantity(statistics.geometric_mean(side), unit) for side in (bases, figures)]
        self.line(work, under, sides, math.exp(mean), math.exp(mean) * spread, "x", target)

    def ratios(self, work, figures, unit, targets):
        for contender, values in figures.items():
            if contender.base:
                self.ratio(work, contender.name, figures[contender.base], values, unit,
                           targets.get(contender))

    def excess(self, work, under, bases, figures, unit, target=None):
        mean, spread = mean_and_spread([(a - b) / UNITS[unit] for a, b in zip(figures, bases)])
        sides = [quantity(statistics.fmean(side), unit) for side in (bases, figures)]
        self.line(work, under, sides, mean, spread, " " + unit, target)

    def amount(self, work, under, figures, unit, target=None):
        mean, spread = mean_and_spread([figure / UNITS[unit] for figure in figures])
        self.line(work, under, ("", ""), mean, spread, " " + unit, target)
