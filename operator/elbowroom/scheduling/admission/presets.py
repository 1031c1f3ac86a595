"""The defaults and the tuned settings that a run is admitted with."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.edits import Edit, apply_edits, edits_for, edits_for_unset, edits_in_effect
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Configuration, ManifestConf, Parameter, to_spark_conf
from elbowroom.api.core import Node, quantity
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.api.tuning import InputSize, Objective, RecommendationEvidence, RecommendationStep, TuningDigest
from elbowroom.errors import InputError
from elbowroom.scheduling.placement.node_fit import may_run_on
from elbowroom.tuning.job.safety import meets_requirements, reduces_nothing, safe_defaults
from elbowroom.tuning.job.search_space import grid_of, satisfies_bounds
from elbowroom.tuning.job.thresholds import SIMILAR_INPUT_RATIO
from elbowroom.units import MIB

# MERGED: What a job is tuned for, by its annotations, its policy and its nodes.

_LEFT_BY_DAEMONS = 0.9


def tuning_objective(application: Application, policy: PolicySpec, nodes: Iterable[Node] = ()) -> Objective:
    usable = [node.status.allocatable for node in nodes if may_run_on(node, application.constraints)]
    cpus, memory = (max((quantity(one, of) for one in usable), default=0) for of in ("cpu", "memory"))
    sizing = application.sizing
    request_per_core = 1 if isinstance(sizing, str) else max(sizing.cpu_request / sizing.cores, 0.001)
    return Objective(
        goal=application.user_annotations.goal or policy.tuning.goal,
        deadline_seconds=application.user_annotations.deadline_seconds or None,
        bounds=policy.tuning.bounds,
        max_trials=policy.tuning.max_trials,
        node_cores=round(_LEFT_BY_DAEMONS * cpus / request_per_core, 1) or None,
        node_memory=round(_LEFT_BY_DAEMONS * memory / MIB) or None,
    )


_STEPS = {
    RecommendationStep.FIRST: "it has the first recommendation, which is an estimate",
    RecommendationStep.EXPLORE: "it tries a setting that is estimated to be better",
    RecommendationStep.REPAIR: "it has a repair, since it ran out of memory",
    RecommendationStep.TRIM: "it gives back memory that it did not need",
    RecommendationStep.REVERT: "it goes back to the best known setting, after a failure or a regression",
    RecommendationStep.SETTLED: "it has the best setting found, which a run has verified",
    RecommendationStep.NONE: "there is nothing to change; `kubectl elbowroom tune` says why",
}


class Preset(Struct, frozen=True, kw_only=True):
    defaulted: list[Edit] = []
    tuned: list[Edit] = []  # On top of those.
    message: str | None = None


def preset_for(
    application: Application,
    policy: PolicySpec,
    offer: TuningDigest | None,
    is_on_trial: Callable[[Configuration], bool],
) -> Preset:
    """`is_on_trial` says whether another run of the job has this setting now."""
    asked, is_other_program = application.manifest_conf, False
    if offer and not is_same_program(offer.program, asked.program):
        offer, is_other_program = None, True
    defaulted, note = _defaults(asked, policy, offer)
    if not application.user_annotations.tune:
        return Preset(defaulted=defaulted, message=note)
    if obstacle := _obstacle(application, policy):
        return Preset(defaulted=defaulted, message=f"recommendations only, since {obstacle}")
    untuned = apply_edits(asked.authored, defaulted)
    try:
        written = asked.configuration_of(untuned)
    except InputError as error:
        return Preset(defaulted=defaulted, message=f"not tuned: {error}")
    volume = InputSize(declared=application.user_annotations.input_size or None)
    setting, why = _choice(written, offer, tuning_objective(application, policy), volume, is_on_trial)
    if is_other_program:
        why = "it runs as written, since its main class, file or arguments differ from its last run's"
    tuned = edits_for(setting, untuned, asked, offer.pinned if offer else ()) + edits_for_unset(
        MEMORY_METRICS_CONF, untuned
    )
    return Preset(defaulted=defaulted, tuned=tuned, message=why)


def current_preset(application: Application) -> Preset:
    """The one that it has now."""
    annotations, asked = application.annotations, application.manifest_conf
    tuned = edits_in_effect(annotations.get(names.TUNED, ""), asked.settings)
    return Preset(
        defaulted=edits_in_effect(annotations.get(names.DEFAULTED, ""), asked.untuned),
        tuned=[one for one in tuned if asked.untuned.get(one.name) != one.new],
        message=annotations.get(names.TUNING),
    )


def conf_changes(preset: Preset, asked: ManifestConf) -> dict[str, str | None]:
    """From the settings that an application has, to its author's with the preset. None removes one."""
    wanted = apply_edits(asked.authored, [*preset.defaulted, *preset.tuned])
    differing = sorted(name for name in {*wanted, *asked.settings} if wanted.get(name) != asked.settings.get(name))
    return {name: wanted.get(name) for name in differing}


def is_still_applicable(preset: Preset, asked: ManifestConf) -> bool:
    """Whether the author still writes what the preset replaced."""
    originals = {one.name: one.old for one in [*preset.tuned, *preset.defaulted]}
    return all((asked.authored.get(name) or "").split() == (was or "").split() for name, was in originals.items())


def _defaults(asked: ManifestConf, policy: PolicySpec, offer: TuningDigest | None) -> tuple[list[Edit], str | None]:
    """The policy's defaults that are safe for this application, and a message if its history rules some out."""
    if policy.mode is not Mode.ENFORCE or policy.defaults.validation_error:
        return [], None
    is_open = asked.unset - asked.pinned - {*(offer.pinned if offer else ())}
    wanted = {knob: value for knob, value in policy.defaults.configuration.items() if knob in is_open}
    try:
        values, note = safe_defaults(wanted, asked), None
        setting = asked.configuration_of(asked.authored | to_spark_conf(values))
        if offer and offer.requirements and not meets_requirements(setting, offer.requirements, offer.written):
            kept = safe_defaults({knob: offer.written[knob] for knob in wanted}, asked)
            if kept != values:
                values, note = kept, "it keeps the defaults of its last run, since it needs more than the policy's give"
    except InputError:  # Spark will refuse the application whatever its defaults.
        return [], None
    return edits_for_unset(to_spark_conf(values), asked.authored), note


def _obstacle(application: Application, policy: PolicySpec) -> str | None:
    tuning = policy.tuning
    obstacles = {
        "no SparkPolicy in Enforce has tuning.apply for it": not (policy.mode is Mode.ENFORCE and tuning.apply),
        f"the SparkPolicy's bounds contradict each other: {tuning.bounds.validation_error}": (
            tuning.bounds.validation_error
        ),
        "Argo CD or Flux manages it, and the SparkPolicy lacks tuning.gitOps": application.is_gitops_managed
        and not tuning.git_ops,
    }
    return next(filter(obstacles.get, obstacles), None)


def _choice(
    written: Configuration,
    offer: TuningDigest | None,
    aim: Objective,
    volume: InputSize,
    is_on_trial: Callable[[Configuration], bool],
) -> tuple[Configuration, str]:
    if not (offer and (wanted := offer.recommendation)):
        return written, "it runs as written, since there is no earlier run to tune it by"
    if any(written[knob] != offer.written[knob] for knob in Parameter if knob not in offer.pinned):
        return written, "it runs as written, since its settings have changed since its last run"
    fallback, best = offer.fallback or offer.written, offer.best or offer.fallback or offer.written
    choices = [(wanted.setting, _STEPS[wanted.step])]
    if not offer.requirements:
        repair = wanted.setting if wanted.step is RecommendationStep.REPAIR else fallback
        if repair != offer.written and reduces_nothing(repair, offer.written) and _is_within(aim, repair, offer):
            return repair, _STEPS[RecommendationStep.REPAIR]
        return written, "it runs as written, since its recommendation has not passed this version's safety checks"
    if wanted.step is not RecommendationStep.REPAIR:
        if (growth := volume.ratio_to(offer.volume)) > SIMILAR_INPUT_RATIO:
            choices = [(fallback, f"it is not tuned this time, since its input is {growth:.1f} times the last")]
        elif (aim.goal, aim.deadline_seconds) != (offer.aim.goal, offer.aim.deadline_seconds):
            choices = [(fallback, "it is not tuned this time, since its goal or deadline has changed")]
        elif wanted.evidence is RecommendationEvidence.ESTIMATED and is_on_trial(wanted.setting):
            choices = [(best, "it has the best known setting, while another run tries a new one")]
    choices.append((best, "it has the best known setting, since the recommended one is outside the policy's bounds"))
    allowed = (one for one in choices if _is_within(aim, one[0], offer))
    return next(allowed, (written, "it runs as written, since the tuned settings are outside the policy's bounds"))


def _is_within(aim: Objective, setting: Configuration, offer: TuningDigest) -> bool:
    return bool(satisfies_bounds(aim, grid_of([setting]), offer.written, offer.own)[0])
