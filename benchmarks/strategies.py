"""Whether the cost model selects the fastest strategy, for shapes on both sides of each switch."""

import math
import warnings
from functools import partial
from itertools import product
from unittest.mock import patch

import crossblock as cb
from benchmarks.timing import generate_classes, is_selected, measure_seconds
from crossblock.core.pls import cost_model, plan

SHAPES = [(n, p) for n, p in product((40, 150, 600, 2500, 10_000), repeat=2) if n * p < 7e6]
JOBS = {
    "fit": lambda model, X, y: model.fit(X, y),
    "folds": partial(cb.cross_validate, repeats=4),
    "permutations": partial(cb.permutation_test, n_resamples=199),
    "bootstrap": partial(cb.bootstrap, n_resamples=100),
}
# A strategy whose estimated cost is this many times the lowest is not timed.
MAX_COST_RATIO = 6


def compare_strategies(run):
    """The selected strategy, and the time of each one within `MAX_COST_RATIO` of its cost."""
    with patch.object(plan, "choose_strategy", wraps=cost_model.choose_strategy) as spy:
        run()
    job, by_variable = max((call.args for call in spy.call_args_list), key=lambda a: a[0].fit_count)
    chosen, times = cost_model.choose_strategy(job, by_variable), {}
    for strategy, estimate in cost_model.ESTIMATORS.items():
        cost_ratio = estimate(job).cost / cost_model.ESTIMATORS[chosen](job).cost
        if cost_ratio < MAX_COST_RATIO and (strategy.is_by_variable or not by_variable):

            def force_strategy(other, by_variable, strategy=strategy):
                is_main_job = other.fit_count >= job.fit_count / 20
                return strategy if is_main_job else cost_model.choose_strategy(other, by_variable)

            with patch.object(plan, "choose_strategy", force_strategy):
                times[strategy.__name__] = min(measure_seconds(run) for _ in range(3))
    return chosen.__name__, times


def main():
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    for name, job in JOBS.items():
        slowdowns = []
        for (n, p), H in product(SHAPES if is_selected(name) else [], (2, 10)):
            chosen, times = compare_strategies(partial(job, cb.PLSDA(H), *generate_classes(n, p)))
            slowdowns.append(times[chosen] / min(times.values()))
            if slowdowns[-1] > 1.3:
                timings = ", ".join(f"{strategy} {1e3 * t:,.1f}" for strategy, t in times.items())
                print(
                    f"    {n:,} x {p:,}, {H} components: chose {chosen} of {timings} ms", flush=True
                )
        if slowdowns:
            mean = math.exp(sum(map(math.log, slowdowns)) / len(slowdowns))
            print(
                f"{name}: {mean:.2f} times the best time on average, {max(slowdowns):.2f} at worst"
            )
