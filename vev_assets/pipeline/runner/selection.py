"""Select the assets, benchmarks, checkpoints and corpora that a run brings up to date."""

from dataclasses import dataclass

from vev_assets.core.errors import VevError, suggest
from vev_assets.pipeline.plan import Plan, Task

UPSTREAMS: dict[str, tuple[str, ...]] = {
    "raw_benchmarks": (),
    "items": ("raw_benchmarks",),
    "training_index": (),
    "contamination_flags": ("items", "training_index"),
    "predictions": ("items",),
    "scores": ("predictions",),
    "router_statistics": ("items",),
    "variants": ("items",),
    "report": ("scores", "contamination_flags", "router_statistics", "variants"),
}


@dataclass(frozen=True)
class Selection:
    """A selection includes the upstreams of its assets. In place of names, None stands for all."""

    assets: tuple[str, ...] = ("report",)
    benchmarks: tuple[str, ...] | None = None
    checkpoints: tuple[str, ...] | None = None
    corpora: tuple[str, ...] | None = None
    sample: int | None = None  # The variants are run on this many items, whatever [diagnose] says.
    quick: bool = False  # The two checkpoints are evaluated only until the verdict on them is known.
    margin: float | None = None  # in place of that of the settings

    def includes(self, asset: str) -> bool:
        return asset in self.assets or any(Selection(UPSTREAMS[name]).includes(asset) for name in self.assets)

    @property
    def has_whole_checkpoints(self) -> bool:
        return self.benchmarks is None and self.includes("scores") and self.includes("router_statistics")

    def tasks(self, plan: Plan) -> list[Task]:
        return [task for task in plan.tasks if self.benchmarks is None or task.name in self.benchmarks]

    def require_known(self, plan: Plan) -> None:
        """Refuse a name that the settings lack, or whose new save is not ready to be evaluated."""
        registry = plan.registry
        for name in self.checkpoints or ():
            if why := registry.waiting.get(name) or (name not in plan.checkpoints and registry.given_up.get(name)):
                raise VevError(f"{name} cannot be evaluated: {why}")
        wanted = {"benchmark": self.benchmarks, "checkpoint": self.checkpoints, "corpus": self.corpora}
        offered = [*plan.benchmarks], [*plan.checkpoints], [*plan.corpora]
        for (kind, names), known in zip(wanted.items(), offered, strict=True):
            if unknown := [name for name in names or () if name not in known]:
                raise VevError(f"{unknown[0]!r} is no {kind} in vev.toml. {suggest(unknown[0], known)}")


EVERYTHING = Selection()
