"""Screening for columns that may identify entities or give the time of each row, by name, profile and row order."""

from typing import NamedTuple

import numpy as np

from ..names import ID_WORDS, is_id_name, split_words
from ..profile import ColumnProfile
from ..table import Table
from .roles import ColumnSelection

# Subjects that a model is usually applied to new instances of.
_ENTITY_WORDS = {
    *("applicant", "athlete", "baby", "borrower", "buyer", "cardholder", "client", "cust", "customer", "donor", "emp"),
    *("employee", "guest", "household", "individual", "participant", "patient", "person", "pid", "player"),
    *("policyholder", "pupil", "respondent", "speaker", "student", "subj", "subject", "subscriber", "user", "visitor"),
    *("volunteer", "cliente", "kunde", "kunden", "paciente", "patienten", "proband"),
}
# These name an entity only with an id suffix: `device_id` does, but `device` is often a type of device.
_SUFFIXED_ENTITY_WORDS = _ENTITY_WORDS | {
    *("account", "animal", "case", "child", "device", "engine", "family", "loan", "member", "mouse", "pat", "policy"),
    *("session", "specimen"),
}
# Categories whose values new rows usually share.
_CATEGORY_WORDS = {
    *("agent", "airline", "airport", "area", "branch", "brand", "carrier", "category", "channel", "city", "class"),
    *("country", "county", "courier", "department", "dept", "district", "division", "doctor", "filiale", "hotel"),
    *("item", "location", "magasin", "make", "manager", "manufacturer", "market", "merchant", "mgr", "model"),
    *("neighborhood", "neighbourhood", "outlet", "physician", "postcode", "product", "provider", "province", "region"),
    *("restaurant", "route", "seller", "shop", "sku", "state", "station", "store", "supplier", "teacher", "team"),
    *("tienda", "title", "town", "type", "vendor", "warehouse", "zip", "zipcode", "zone"),
}
_ID_SUFFIXES = ID_WORDS | {"code", "hash", "identifier", "name", "nbr", "ref"}
_CALENDAR_WORDS = {"date", "datetime", "datum", "ds", "dt", "fecha", "jahr", "timestamp", "ts", "unix", "year", "yr"}
_COUNTER_WORDS = {"epoch", "hour", "period", "step", "t", "time"}
_CYCLE_LENGTHS = {"day": 366, "week": 53, "month": 12, "quarter": 4}
_TIME_WORDS = _CALENDAR_WORDS | _COUNTER_WORDS | set(_CYCLE_LENGTHS)
_EVENT_WORDS = {
    *("arrival", "at", "booked", "booking", "created", "event", "invoice", "observation", "of", "on", "order"),
    *("pickup", "purchase", "reading", "recorded", "reservation", "sale", "sales", "sold", "stay", "transaction"),
}
_ATTRIBUTE_WORDS = {"birth", "birthdate", "birthday", "born", "built", "dob", "geburtsdatum"}

_MIN_ROWS = 50
_MAX_MISSING_FRACTION = 0.1
_MIN_NAMED_ENTITIES = 10
_MIN_UNNAMED_ENTITIES = 30
_MIN_ROWS_PER_UNNAMED_ENTITY = 2
_MAX_ROWS_PER_UNNAMED_ENTITY = 100
_MAX_GROUP_CANDIDATES = 12
_MAX_TIME_CANDIDATES = 2
_MIN_DISTINCT_TIMES = 4
_MAX_REVERSAL_FRACTION = 0.25  # of the steps between consecutive rows; a shuffled column has 0.5
_SCREENED_ROWS = 20_000
_PREFIX_ROWS = 200


class Candidate(NamedTuple):
    name: str
    is_likely: bool  # a group column is named like an entity, or the rows are ordered by a time column


def find_group_candidates(table: Table, selection: ColumnSelection) -> list[Candidate]:
    """Return the columns whose repeated values may be entity ids, those named like an entity first."""
    candidates = []
    category_sizes = {
        column.distinct
        for column in table.profile.columns
        if column.distinct and _get_head_noun(column.name) in _CATEGORY_WORDS
    }
    for column in _get_eligible_columns(table, selection):
        if column.type == "datetime" or selection.features == (column.name,) or table.columns[column.name].decimals:
            continue
        if column.left_out == "id" or (column.distinct is not None and column.distinct < _MIN_NAMED_ENTITIES):
            continue  # a column that is excluded as an id has almost no repeated values
        if _is_named_like_entity(column.name):
            candidates.append(Candidate(column.name, is_likely=True))
        elif (
            _get_head_noun(column.name) not in _CATEGORY_WORDS | _TIME_WORDS
            and column.distinct not in category_sizes  # else likely an attribute of one, such as a shop's manager
            and _may_hold_ids(table, column)
        ):
            candidates.append(Candidate(column.name, is_likely=False))
    candidates.sort(key=lambda candidate: (not candidate.is_likely, not is_id_name(candidate.name)))
    return candidates[:_MAX_GROUP_CANDIDATES]


def find_time_candidates(table: Table, selection: ColumnSelection) -> list[Candidate]:
    """Return the columns that may give the time of each row, those that order the rows best first."""
    ranked_candidates = []
    for column in _get_eligible_columns(table, selection):
        words = set(split_words(column.name))
        has_time_name = bool(words & _TIME_WORDS) and words <= _TIME_WORDS | _EVENT_WORDS | ID_WORDS
        is_date = column.type == "datetime" and column.rule.has_date and not words & _ATTRIBUTE_WORDS
        distinct_count = column.distinct or len(table)
        if not (is_date or (column.type == "number" and has_time_name)) or distinct_count < _MIN_DISTINCT_TIMES:
            continue
        reversal_fraction = _compute_reversal_fraction(table, column.name)
        # An hour or a month that starts again is a cycle. A date that does is the next series of a panel.
        is_acyclic = is_date or bool(words & _CALENDAR_WORDS)
        is_acyclic |= any(distinct_count > length for word, length in _CYCLE_LENGTHS.items() if word in words)
        is_ordered = reversal_fraction <= (_MAX_REVERSAL_FRACTION if is_acyclic else 0)
        if is_ordered or (is_date and has_time_name):
            rank = (not is_ordered, not is_date, reversal_fraction, -distinct_count)
            ranked_candidates.append((rank, Candidate(column.name, is_ordered)))
    return [candidate for _, candidate in sorted(ranked_candidates)[:_MAX_TIME_CANDIDATES]]


def _get_eligible_columns(table: Table, selection: ColumnSelection) -> list[ColumnProfile]:
    if selection.row_count < _MIN_ROWS:
        return []
    return [
        column
        for column in table.profile.columns
        if column.name not in (selection.target, selection.weight)
        and column.missing <= _MAX_MISSING_FRACTION * len(table)
    ]


def _get_head_noun(name: str) -> str:
    """Return the last word before any id suffix: `customer` for `customer_id` and `customerid`."""
    words = [word for word in split_words(name) if word not in _ID_SUFFIXES]
    if not words:
        return ""
    stem = words[-1].removesuffix("id")
    return stem if stem in _SUFFIXED_ENTITY_WORDS or stem in _CATEGORY_WORDS else words[-1]


def _is_named_like_entity(name: str) -> bool:
    """Return whether the name is like `id`, `patient` or `billing_account_no`, and not like `price_per_person`."""
    words = split_words(name)
    noun = _get_head_noun(name)
    if len(words) == 1 and words[0] in _ENTITY_WORDS | {"id", "uid", "uuid", "guid", "nr"}:
        return True
    return noun in _SUFFIXED_ENTITY_WORDS and words[-1] != noun


def _may_hold_ids(table: Table, column: ColumnProfile) -> bool:
    """Return whether a column has many small groups, and is a category or holds integers that look like a numbering."""
    min_distinct_count = max(_MIN_UNNAMED_ENTITIES, len(table) / _MAX_ROWS_PER_UNNAMED_ENTITY)
    if column.left_out or (column.distinct is not None and column.distinct < min_distinct_count):
        return False
    if is_id_name(column.name):
        return True
    if column.type == "category":
        return len(table) >= _MIN_ROWS_PER_UNNAMED_ENTITY * (column.distinct or 0)
    prefix = table.columns[column.name].get_values(slice(_PREFIX_ROWS))
    if (prefix != np.floor(prefix)).any():
        return False
    steps = np.diff(prefix)
    is_sorted_in_runs = (steps >= 0).all() and (steps == 0).mean() >= 0.5
    is_consecutive = column.min in (0, 1) and column.distinct == float(column.max or 0) - float(column.min or 0) + 1
    return bool(is_sorted_in_runs or is_consecutive)


def _compute_reversal_fraction(table: Table, name: str) -> float:
    """Return the fraction of the changes between consecutive rows that go against the prevailing direction."""
    values = table.columns[name].get_values(slice(_SCREENED_ROWS))
    if len(table) > _SCREENED_ROWS and len(np.unique(values)) < 10 * _MIN_DISTINCT_TIMES:
        values = table.columns[name].get_values()
    steps = np.diff(values[~np.isnan(values)])
    increase_count = int((steps > 0).sum())
    decrease_count = int((steps < 0).sum())
    return min(increase_count, decrease_count) / max(1, increase_count + decrease_count)
