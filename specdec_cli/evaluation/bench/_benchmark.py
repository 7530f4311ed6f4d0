"""One benchmark from start to end: check, load, measure, report."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.config._settings import LOOKUP, Settings
from specdec_cli.engine._engine import AUTO_PARALLEL
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.evaluation.bench._advice import (
    about_clients,
    lead_of,
    other_models,
    recommend,
    warnings_about,
)
from specdec_cli.evaluation.bench._arms import (
    STOCK_ARM,
    Arm,
    check_names,
    own_arms,
    server_arms,
    stock_of,
)
from specdec_cli.evaluation.bench._clients import Clients
from specdec_cli.evaluation.bench._environment import describe_machine, describe_workload
from specdec_cli.evaluation.bench._gates import Gates
from specdec_cli.evaluation.bench._prompts import Prompt
from specdec_cli.evaluation.bench._report import Report
from specdec_cli.evaluation.bench._runner import Trial, longest_prompt, measure
from specdec_cli.evaluation.bench._server import Server, ServerFacts
from specdec_cli.evaluation.bench._summary import summarise
from specdec_cli.evaluation.bench._testbed import Testbed


@dataclass(frozen=True)
class Schedule:
    candidates: Sequence[Settings]  # They differ only in how they draft and accept.
    prompts: Sequence[Prompt]
    source: str  # Where the prompts came from.
    runs: int
    servers: Sequence[Server] = ()
    gates: Gates = field(default_factory=Gates)
    parallel_runs: int = 0  # Of the measurement with several clients, if there is one.

    def __post_init__(self) -> None:
        if self.candidates[0].max_tokens < 2:
            raise BadInput(
                "--max-tokens should be 2 or more, since speed is timed from the first token."
            )
        check_names([server.name for server in self.servers])
        if not self.gates.baseline:
            return
        self.gates.baseline.check_prompts(self.workload)
        if self.candidates[0].sampling != "model":  # Else they are known only with the target.
            self.gates.baseline.check_settings(self.workload)
        if self.trials < 2:
            raise BadInput(
                "--baseline needs two or more measurements to tell a regression from noise. "
                "Use more prompts, or --runs 3."
            )

    def like_its_baseline(self) -> "Schedule":
        """If the baseline ran without a draft model, one that is on disk by now is not taken."""
        baseline = self.gates.baseline
        if not baseline or baseline.contents.environment.drafts:
            return self
        candidates = [
            each if "draft" in each.model_fields_set else each.changed(draft=LOOKUP)
            for each in self.candidates
        ]
        return replace(self, candidates=candidates)

    def completed_by(self, files: ModelFiles) -> "Schedule":
        """With the draft and the sampling filled in, where they were left open."""
        first = self.candidates[0]
        filled = with_model_defaults(first, files)
        sampling = filled.model_fields_set - first.model_fields_set - {"draft"}
        added = {key: getattr(filled, key) for key in sampling}
        candidates = [
            each.changed(draft=files.draft_for(each), **added) for each in self.candidates
        ]
        schedule = replace(self, candidates=candidates)
        if self.gates.baseline:
            self.gates.baseline.check_settings(schedule.workload)
        return schedule

    def check_servers(self) -> None:
        """Find a server that is down before any model is downloaded."""
        if self.servers and self.candidates[0].reasoning_budget is not None:
            raise BadInput("A --server is sent bare tokens, so it cannot keep --reasoning-budget.")
        for server in self.servers:
            server.facts()

    @property
    def workload(self) -> dict[str, Any]:
        return describe_workload(self.candidates[0], self.prompts, self.source, self.runs)

    @property
    def trials(self) -> int:
        return self.runs * sum(1 + len(prompt.later_turns) for prompt in self.prompts)

    def room(self, files: ModelFiles) -> int:
        """The context that is needed. If the target or a server lacks it, that is refused."""
        settings = self.candidates[0]
        longest = longest_prompt(files, self.prompts, settings)
        for server in self.servers:
            _check_room(server.name, server.facts(), longest + settings.max_tokens)
        files.check_fits(longest)
        return longest + settings.max_tokens


class Benchmark:
    """Construction does all that can be refused, so nothing is measured in vain."""

    def __init__(self, schedule: Schedule, testbed: Testbed, reporter: Reporter) -> None:
        self._schedule, self._testbed, self._reporter = schedule, testbed, reporter
        self._trials: list[Trial] = []
        own = own_arms(
            [*map(testbed.models.settled, schedule.candidates)], testbed.files.draft_name
        )
        self._arms = own + server_arms(schedule.servers, own)
        self._servers = {arm.name: arm.server.facts() for arm in self._arms if arm.server}
        if testbed.models.exactness_slows_plain:
            self._arms.append(Arm(STOCK_ARM, "stock", stock_of(own[0].settings)))
        self._environment: dict[str, Any] = {
            **describe_machine(),
            **testbed.models.describe(),
            **schedule.workload,
            "servers": {name: asdict(facts) for name, facts in self._servers.items()},
        }
        self._warnings = other_models(self._environment["target"]["name"], self._servers)
        if baseline := schedule.gates.baseline:
            gated = [arm for arm in own if arm.kind == "speculative"] or own
            baseline.check_models(self._environment, [arm.name for arm in gated])
            self._warnings += baseline.warnings(self._environment)
        self._clients = self._prepare_clients(own) if schedule.parallel_runs else None

    def run(self, most_seconds: float = math.inf) -> None:
        """If this is interrupted, the report still holds the trials that were finished."""
        schedule, deadline = self._schedule, time.monotonic() + most_seconds
        for trial in measure(
            self._testbed, self._arms, schedule.prompts, schedule.runs, self._reporter
        ):
            self._trials.append(trial)
            if time.monotonic() > deadline:
                return
        if self._clients:
            encode, settings = self._testbed.files.encode, self._arms[0].settings
            prompts = [encode(each.messages, each.request(settings)) for each in schedule.prompts]
            self._clients.measure(prompts, schedule.parallel_runs, self._reporter)

    def report(self) -> Report:
        finished = len(self._trials) + (self._clients.finished_runs if self._clients else 0)
        planned = self._schedule.trials + self._schedule.parallel_runs
        partial = finished < planned
        arms = summarise(self._arms, self._trials, self._testbed.bit_exact)
        parallel = self._clients.results(self._answers_alone()) if self._clients else []
        gates = [] if partial else self._schedule.gates.judge(arms, parallel)
        warnings = self._warnings + warnings_about(arms, gates, self._servers)
        if partial:
            warnings.insert(
                0,
                f"Partial result: {finished} of {planned} measurements were finished, "
                "and no gate was judged.",
            )
        return Report(
            partial=partial,
            recommendation=recommend(arms) + about_clients(parallel),
            warnings=warnings,
            gates=gates,
            environment=self._environment,
            peak_memory_bytes=max((trial.memory_bytes for trial in self._trials), default=None),
            verify_seconds_by_width=dict(sorted(self._testbed.models.cost_curve().items())),
            arms=arms,
            lead=lead_of(arms),
            parallel=parallel,
        )

    def _prepare_clients(self, own: list[Arm]) -> Clients:
        asked = own[0].settings.parallel
        arms = [arm for arm in self._arms if arm.kind in ("speculative", "control", "server")]
        clients = Clients(self._testbed, arms, AUTO_PARALLEL if asked == "auto" else asked)
        if clients.engine.parallel < clients.count:
            self._warnings.append(clients.engine.batching)
        if (prompts := len(self._schedule.prompts)) < 2 * clients.count:
            self._warnings.append(
                f"{prompts} prompts do not keep {clients.count} clients busy, which understates "
                f"the gain. Use {2 * clients.count} or more."
            )
        return clients

    def _answers_alone(self) -> dict[str, list[list[int]]]:
        """Each arm's tokens for the first turn of each prompt."""
        first = [trial for trial in self._trials if (trial.turn, trial.run) == (1, 1)]
        return {
            arm.name: [trial.all_stats[arm.name].tokens for trial in first] for arm in self._arms
        }


def _check_room(name: str, server: ServerFacts, needed: int) -> None:
    if 0 < server.context < needed:
        slots = "" if server.is_specdec else " (its slots, -np, may share that)"
        raise BadInput(
            f"The server {name} has a context of {server.context} tokens, and the longest prompt "
            f"with its answer needs {needed}. Start it with a larger -c{slots}, "
            "or lower --max-tokens."
        )
