"""Moves snapshots on as a store changes."""

from dataclasses import replace
from threading import Lock

from recsys.data.ids import Vocabulary
from recsys.state.snapshot import Snapshot
from recsys.store import Erasures, RatingStore
from recsys.store.erasures import Roster
from recsys.store.reading import Changes, Cursor


class Replica:
    """One model's view of the store. Requests read `snapshot`, which a single assignment replaces."""

    def __init__(self, start: Snapshot) -> None:
        self.snapshot = self._start = start
        self._roster = Roster("", [])

    def apply(self, changes: Changes) -> None:
        snapshot, model, erased = self.snapshot, self._start.model, changes.erasures
        if changes.complete:
            snapshot = self._start
            erased = _unknown_to(snapshot, erased)
            ids = all_users(snapshot), changes.events.users, changes.events.items
            self._roster = Roster(erased.key, ids)
        else:
            self._roster.add(changes.events.users, changes.events.items)
        if erased:
            snapshot = snapshot.without_users(list(self._roster.ids(erased.by_digest).values()))
        item_ids = self._roster.ids(digest for _, digest in changes.deletions if digest is not None)
        for user_id, digest in changes.deletions:
            if digest is None or digest in item_ids:
                snapshot = snapshot.without_events(user_id, None if digest is None else [item_ids[digest]])
        if changes.items:
            snapshot = snapshot.with_items(changes.items)
        store, revision = model.record.cursor or (None, 0)
        fitted = (changes.revisions <= revision) & (store == changes.cursor.store)
        if fitted.any() and model.held_out is not None:
            fitted &= ~changes.events.is_in(model.held_out)
        self.snapshot = snapshot.with_events(changes.events, changes.revisions, fitted).warmed()


class Following:
    """Applies a store's changes to any number of replicas. It is thread-safe."""

    def __init__(self, store: RatingStore, start: Snapshot) -> None:
        self.cursor: Cursor | None = None
        """How far the store has been read, if at all."""
        self.replicas = [Replica(start)]
        self._store, self._erasures = store, Erasures()
        self._lacks_erasures = False  # that a model which was added knows of
        self._backlog: list[Changes] | None = None
        self._reading = Lock()  # changes are applied in the order in which they were read
        self._applying = Lock()  # never held while waiting for the database

    def catch_up(self) -> None:
        with self._reading:
            if (changes := self._store.changes(None if self._lacks_erasures else self.cursor)) is None:
                return
            if changes.complete:
                changes = self._with_known_erasures(changes)
            with self._applying:
                for replica in self.replicas:
                    replica.apply(changes)
                if self._backlog is not None:
                    self._backlog.append(changes)
                known = {} if changes.complete else self._erasures.by_digest
                self._erasures = replace(changes.erasures, by_digest=known | changes.erasures.by_digest)
                self.cursor = changes.cursor

    def add(self, start: Snapshot) -> Replica:
        """Gives another model all that the others have, without the database. Changes go on meanwhile."""
        replica, backlog = Replica(start), list[Changes]()
        with self._applying:
            self._backlog = backlog
            cursor, erasures, source = self.cursor, self._erasures, self.replicas[0].snapshot
        try:
            if cursor is not None:
                items = list(source.catalogue.updates.values())
                replica.apply(Changes(cursor, True, *source.later_events(), items, erasures))
            with self._applying:
                for changes in backlog:
                    replica.apply(changes)
                self.replicas = [*self.replicas, replica]
                self._lacks_erasures |= bool(recorded_erasures(start).missing_from(self._erasures))
        finally:
            self._backlog = None
        return replica

    def drop(self, replica: Replica) -> None:
        """It never waits. Call it only between calls of `add`."""
        self.replicas = [other for other in self.replicas if other is not replica]

    def _with_known_erasures(self, changes: Changes) -> Changes:
        """A restore from a backup undoes erasures. Those that we or the models know of are made again."""
        for known in (self._erasures, *(recorded_erasures(replica.snapshot) for replica in self.replicas)):
            if known.missing_from(changes.erasures):
                self._store.restore_erasures(known)
                changes = self._store.changes() or changes
        self._lacks_erasures = False
        return changes


def all_users(snapshot: Snapshot) -> Vocabulary:
    """All whom a model holds: a user may have test rows only."""
    model = snapshot.model
    return model.users if model.test is None else model.users.extended(model.test.users)


def recorded_erasures(snapshot: Snapshot) -> Erasures:
    record = snapshot.model.record
    return Erasures(record.erasure_key, record.erasures)


def without_erased(snapshot: Snapshot, erasures: Erasures) -> Snapshot:
    """Makes strangers of the users who were erased since the model was trained."""
    if not (erasures := _unknown_to(snapshot, erasures)):
        return snapshot
    return snapshot.without_users(
        list(Roster(erasures.key, [all_users(snapshot)]).ids(erasures.by_digest).values())
    )


def _unknown_to(snapshot: Snapshot, erasures: Erasures) -> Erasures:
    """A training that knew of an erasure has left out the user's past, and may serve what they did since."""
    known = recorded_erasures(snapshot)
    return (
        replace(erasures, by_digest=erasures.missing_from(known)) if known.key == erasures.key else erasures
    )
