"""The versions that a worker serves, and which of them answers a user."""

from typing import NamedTuple

from recsys.runs.experiment import Experiment
from recsys.state.following import Replica
from recsys.state.snapshot import Snapshot


class Arms(NamedTuple):
    """The current version and, during an experiment, its challenger. A change replaces the whole."""

    current: Replica
    challenger: Replica | None = None
    experiment: Experiment | None = None

    @property
    def replicas(self) -> dict[str, Replica]:
        return {each.snapshot.model.version: each for each in (self.current, self.challenger) if each}

    def snapshot_for(self, user_id: str | None) -> Snapshot:
        """A request without a user takes no part in an experiment."""
        if self.experiment and user_id:
            return self.replicas[self.experiment.version_for(user_id)].snapshot
        return self.current.snapshot
