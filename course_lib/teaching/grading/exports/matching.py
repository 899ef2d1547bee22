"""Deciding which accounts are one student. The result depends only on the set of accounts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, filterfalse

from scipy.cluster.hierarchy import DisjointSet

from .names import list_spellings, normalize_name, split_words
from .platforms import Account

# A student has one value in each of these schemes, in every assignment.
_PERMANENT_SCHEMES = ("canvas", "brightspace", "ilias", "login", "email")


@dataclass(eq=False)
class Person:
    accounts: list[Account]
    cohorts: set[str]  # the exports and rosters that list the person
    is_ambiguous: bool = False
    candidates: tuple["Person", ...] = ()  # who else this may be

    def get_values(self, *schemes: str) -> set[str]:
        pairs = (i.partition(":") for account in self.accounts for i in account.identifiers)
        return {value for scheme, _, value in pairs if scheme in schemes}

    def get_names(self, kind: str | None = None) -> set[str]:
        names = (account.name for account in self.accounts if kind in (None, account.kind))
        return set(map(normalize_name, names)) - {""}


def group_accounts(cohorts: Mapping[Account, set[str]]) -> list[Person]:
    """Group accounts by identifier, then by name, then by another spelling of the name.

    `cohorts` gives the exports and rosters that list each account. A name never joins two accounts
    that one of these lists separately, nor accounts that could belong to either of the two.
    """
    people = [Person([account], set(cohorts[account])) for account in sorted(cohorts)]
    people = [_merge(group) for group in _find_components(people, _get_identifiers)]
    people = _attach(people, _get_anonymous_references, _get_references)
    for get_keys in (_get_exact_keys, _get_loose_keys):
        groups, people = _find_components(people, get_keys), []
        for group in groups:
            if any(_are_distinct(*pair) for pair in combinations(group, 2)):
                people += group
            else:
                people.append(_merge(group))
    people = _attach(people, _get_file_name_parts, _get_full_names)
    _list_candidates(people)
    return people


def _list_candidates(people: list[Person]) -> None:
    """Record whom each unidentified person may be: a namesake, or the owner of a file's name."""
    people_by_word = defaultdict(list)
    for person in people:
        for word in {word for name in person.get_names() for word in name.split()}:
            people_by_word[word].append(person)
    for group in _find_components(people, _get_loose_keys):
        for person in filterfalse(_is_identified, group):
            person.candidates = _select_compatible(person, group)
            person.is_ambiguous = bool(person.candidates)
            if not person.candidates and _get_file_name_parts(person):
                others = (other for name in person.get_names() for other in people_by_word[name])
                person.candidates = _select_compatible(person, others)


def _select_compatible(person: Person, others: Iterable[Person]) -> tuple[Person, ...]:
    return tuple(o for o in others if o is not person and not _are_distinct(person, o))


def _merge(people: list[Person]) -> Person:
    accounts = sorted(account for person in people for account in person.accounts)
    return Person(accounts, set().union(*(person.cohorts for person in people)))


def _find_components(
    people: list[Person], get_keys: Callable[[Person], Iterable[str]]
) -> list[list[Person]]:
    """Return the connected components of the graph in which people with a common key are joined."""
    components = DisjointSet(range(len(people)))
    first_indices: dict[str, int] = {}
    for index, person in enumerate(people):
        for key in get_keys(person):
            components.merge(index, first_indices.setdefault(key, index))
    return [[people[i] for i in group] for group in sorted(map(sorted, components.subsets()))]


def _attach(
    people: list[Person],
    get_queries: Callable[[Person], set[str]],
    get_keys: Callable[[Person], set[str]],
) -> list[Person]:
    """Merge each person into the only other person who has one of their queries as a key."""
    queries = {person: get_queries(person) for person in people}
    owners = defaultdict(set)
    for person in people:
        for key in () if queries[person] else get_keys(person):
            owners[key].add(person)
    groups = defaultdict(list)
    for person in people:
        matches = [*set().union(*(owners[query] for query in queries[person]))]
        is_clear = len(matches) == 1 and not _are_distinct(person, matches[0])
        groups[matches[0] if is_clear else person].append(person)
    return [_merge(group) for group in groups.values()]


def _are_distinct(first: Person, second: Person) -> bool:
    values = [(first.get_values(s), second.get_values(s)) for s in _PERMANENT_SCHEMES]
    # One source spells a student's name in one way: "Li Wei" and "Wei Li" are two students.
    values += ((first.get_names(k), second.get_names(k)) for k in ("Moodle", "directory", "file"))
    return bool(first.cohorts & second.cohorts) or any(a and b and not a & b for a, b in values)


def _is_identified(person: Person) -> bool:
    has_roster_entry = any(account.kind == "roster" for account in person.accounts)
    return has_roster_entry or bool(person.get_values(*_PERMANENT_SCHEMES))


def _get_identifiers(person: Person) -> set[str]:
    [account] = person.accounts
    identifiers = set(account.identifiers)
    if account.kind != "roster":
        identifiers.add(f"label:{account.label}")
    # Other names have the form of Canvas's and ILIAS's: `ada_1_2_hw`, `Anna_Maria_Stone_1234`.
    # So a short number, or a login from ILIAS, joins accounts only as a name does.
    weak = r"(canvas|ilias):\d\d?" + ("|login:.*" if account.kind == "ILIAS" else "")
    return {identifier for identifier in identifiers if not re.fullmatch(weak, identifier)}


def _get_references(person: Person) -> set[str]:
    return {reference for account in person.accounts for reference in account.references}


def _get_anonymous_references(person: Person) -> set[str]:
    return set() if person.get_names() else _get_references(person)


def _get_exact_keys(person: Person) -> set[str]:
    return person.get_names() | {*map(normalize_name, person.get_values("login", "email", "id"))}


def _get_loose_keys(person: Person) -> set[str]:
    mailboxes = {email.partition("@")[0] for email in person.get_values("email")}
    return set().union(*map(list_spellings, _get_exact_keys(person) | mailboxes))


def _get_file_name_parts(person: Person) -> set[str]:
    """Return the runs of words in the name of a file that matches no other kind of account."""
    if any(account.kind != "file" for account in person.accounts):
        return set()
    return {
        spelling
        for words in map(split_words, person.get_names())
        for start, end in combinations(range(len(words) + 1), 2)
        if end - start <= 5
        for spelling in list_spellings(" ".join(words[start:end]))
    }


def _get_full_names(person: Person) -> set[str]:
    """Return what identifies `person` inside a file's name. A given name alone does not."""
    names = {name for name in person.get_names() if " " in name}
    words = person.get_names("Canvas") | person.get_values("login", "id")
    names |= {word for word in words if len(word) >= (4 if re.search(r"\d", word) else 6)}
    return set().union(*map(list_spellings, names))
