"""Which of a plan's entries expose which mutants of the bundled cases' goldens.

One small case of each template is taken, by turns in each dtype. Only the mutants that the case alone misses count.
Layouts and second calls change no golden, so no mutant can speak for them.
"""

import argparse
import collections
import dataclasses
import itertools

from runner.audit.reference import AuditReference
from runner.audit.user_cases import exposed_mutants
from runner.bundled import bundled
from runner.engine.checks.variants import is_screened, screen
from runner.errors import CaseStopped
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.plans.expand import variants_of
from runner.plans.plan import find_plan
from runner.plans.sizes import elements_of
from runner.spec.variant import LeftOut

MOST_ELEMENTS = 20_000


def chosen_cases(every):
    cases = load([bundled("cases")], Catalogue(), LoadOptions()).cases
    groups = [list(group) for _, group in itertools.groupby(cases, lambda case: case.template)]
    for turn, group in enumerate(groups[::every]):
        small = [case for case in group if 64 <= elements_of(case) <= MOST_ELEMENTS and case.mode == "eager"]
        dtypes = list(dict.fromkeys(case.values["dtype"] for case in small))
        if small and not (group[0].template.raises or group[0].template.follows):
            yield max((case for case in small if case.values["dtype"] == dtypes[turn % len(dtypes)]), key=elements_of)


def exposed_by(case, known):
    while True:
        try:
            reference = AuditReference(case, 0)
            if is_screened(reference.inputs.case.variant):
                screen(reference.expected)
            return {name for name, shows in exposed_mutants(reference, known).items() if shows}
        except LeftOut as left_out:
            if not (variant := case.variant.retried(left_out.kind)):
                return set()
            case = dataclasses.replace(case, variant=variant)
        except CaseStopped:
            return set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="stress")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth template")
    options = parser.parse_args()
    plan, exposers, counts = find_plan(options.plan, Catalogue()), {}, collections.Counter()
    for case in chosen_cases(options.every):
        try:
            alone = exposed_mutants(AuditReference(case, 0))
        except CaseStopped:  # its golden needs the op
            continue
        known = {name for name, shows in alone.items() if shows}
        counts.update(cases=1, mutants=len(alone), alone=len(known))
        missed = {name: exposers.setdefault((case.key, name), set()) for name in alone.keys() - known}
        for other in variants_of([case], plan, 0)[1:] if missed else ():
            if not (other.variant.changes_layout or other.variant.earlier is not None):
                for name in exposed_by(other, known) & missed.keys():
                    missed[name].add(other.variant.group)
    exposed = {key: groups for key, groups in exposers.items() if groups}
    print(
        f"{counts['cases']} cases, {counts['mutants']} mutants: {counts['alone']} exposed by the cases alone,", end=" "
    )
    print(f"and {len(exposed)} more by the plan\n\nentry             exposes  alone  adds to those above")
    left = dict(exposed)
    groups = {group: None for section in ("each_input", "all_inputs", "each_size") for group in plan.entries(section)}
    groups = {group: None for group in groups if any(group in found for found in exposed.values())}
    while groups:
        group = max(groups, key=lambda one: sum(one in found for found in left.values()))
        adds = [key for key, found in left.items() if group in found]
        total, only = (sum(map(test, exposed.values())) for test in ({group}.issubset, {group}.__eq__))
        print(f"{group:<17} {total:>7} {only:>6} {len(adds):>5}  {adds[0][1] if adds else ''}")
        left = {key: found for key, found in left.items() if key not in adds}
        del groups[group]
    print("\nexposed by nothing:")
    for name, count in collections.Counter(key[1] for key in exposers.keys() - exposed.keys()).most_common():
        print(f"{count:>4}  {name}")


if __name__ == "__main__":
    main()
