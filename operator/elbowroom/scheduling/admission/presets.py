"""The defaults and the tuned settings that a run is admitted with."""

from collections.abc import Callable

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.asked import Asked
from elbowroom.api.conf.edits import Edit, applied, edits_to, filling, standing_edits
from elbowroom.api.conf.program import is_same_program
from elbowroom.api.conf.setting import MEASURING, Knob, Setting, grid_of, spark_settings
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.errors import InputError
from elbowroom.scheduling.admission.aims import aim_of
from elbowroom.tuning.job.aim import Aim
from elbowroom.tuning.job.offer import Offer
from elbowroom.tuning.job.safety import meets_requirements, safe_defaults, takes_nothing
from elbowroom.tuning.job.state import LIKE_INPUT, Evidence, Step, Volume

_STEPS = {
    Step.FIRST: "it has the first recommendation, which is an estimate",
    Step.EXPLORE: "it tries a setting that is estimated to be better",
    Step.REPAIR: "it has a repair, since it ran out of memory",
    Step.TRIM: "it gives back memory that it did not need",
    Step.REVERT: "it goes back to the best known setting, after a failure or a regression",
    Step.SETTLED: "it has the best setting found, which a run has verified",
    Step.NONE: "there is nothing to change; `kubectl elbowroom tune` says why",
}


class Preset(Struct, frozen=True, kw_only=True):
    defaulted: list[Edit] = []
    tuned: list[Edit] = []  # On top of those.
    message: str | None = None


def preset_for(
    application: Application, policy: PolicySpec, offer: Offer | None, is_on_trial: Callable[[Setting], bool]
) -> Preset:
    """`is_on_trial` says whether another run of the job has this setting now."""
    asked, is_other_program = application.asked, False
    if offer and not is_same_program(offer.program, asked.program):
        offer, is_other_program = None, True
    defaulted, note = _defaults(asked, policy, offer)
    if not application.wishes.tune:
        return Preset(defaulted=defaulted, message=note)
    if obstacle := _obstacle(application, policy):
        return Preset(defaulted=defaulted, message=f"recommendations only, since {obstacle}")
    untuned = applied(asked.authored, defaulted)
    try:
        written = asked.setting_in(untuned)
    except InputError as error:
        return Preset(defaulted=defaulted, message=f"not tuned: {error}")
    volume = Volume(declared=application.wishes.input_size or None)
    setting, why = _choice(written, offer, aim_of(application, policy), volume, is_on_trial)
    if is_other_program:
        why = "it runs as written, since its main class, file or arguments differ from its last run's"
    tuned = edits_to(setting, untuned, asked, offer.pinned if offer else ()) + filling(MEASURING, untuned)
    return Preset(defaulted=defaulted, tuned=tuned, message=why)


def preset_in(application: Application) -> Preset:
    """The one that it has now."""
    annotations, asked = application.annotations, application.asked
    tuned = standing_edits(annotations.get(names.TUNED, ""), asked.settings)
    return Preset(
        defaulted=standing_edits(annotations.get(names.DEFAULTED, ""), asked.untuned),
        tuned=[one for one in tuned if asked.untuned.get(one.name) != one.now],
        message=annotations.get(names.TUNING),
    )


def changes_for(preset: Preset, asked: Asked) -> dict[str, str | None]:
    """From the settings that an application has, to its author's with the preset. None removes one."""
    wanted = applied(asked.authored, [*preset.defaulted, *preset.tuned])
    differing = sorted(name for name in {*wanted, *asked.settings} if wanted.get(name) != asked.settings.get(name))
    return {name: wanted.get(name) for name in differing}


def still_fits(preset: Preset, asked: Asked) -> bool:
    """Whether the author still writes what the preset replaced."""
    originals = {one.name: one.was for one in [*preset.tuned, *preset.defaulted]}
    return all((asked.authored.get(name) or "").split() == (was or "").split() for name, was in originals.items())


def _defaults(asked: Asked, policy: PolicySpec, offer: Offer | None) -> tuple[list[Edit], str | None]:
    """The policy's defaults that are safe for this application, and a message if its history rules some out."""
    if policy.mode is not Mode.ENFORCE or policy.defaults.contradiction:
        return [], None
    is_open = asked.unset - asked.pinned - {*(offer.pinned if offer else ())}
    wanted = {knob: value for knob, value in policy.defaults.setting.items() if knob in is_open}
    try:
        values, note = safe_defaults(wanted, asked), None
        setting = asked.setting_in(asked.authored | spark_settings(values))
        if offer and offer.requirements and not meets_requirements(setting, offer.requirements, offer.written):
            kept = safe_defaults({knob: offer.written[knob] for knob in wanted}, asked)
            if kept != values:
                values, note = kept, "it keeps the defaults of its last run, since it needs more than the policy's give"
    except InputError:  # Spark will refuse the application whatever its defaults.
        return [], None
    return filling(spark_settings(values), asked.authored), note


def _obstacle(application: Application, policy: PolicySpec) -> str | None:
    tuning = policy.tuning
    obstacles = {
        "no SparkPolicy in Enforce has tuning.apply for it": not (policy.mode is Mode.ENFORCE and tuning.apply),
        f"the SparkPolicy's bounds contradict each other: {tuning.bounds.contradiction}": tuning.bounds.contradiction,
        "Argo CD or Flux manages it, and the SparkPolicy lacks tuning.gitOps": application.is_git_ops
        and not tuning.git_ops,
    }
    return next(filter(obstacles.get, obstacles), None)


def _choice(
    written: Setting, offer: Offer | None, aim: Aim, volume: Volume, is_on_trial: Callable[[Setting], bool]
) -> tuple[Setting, str]:
    if not (offer and (wanted := offer.recommendation)):
        return written, "it runs as written, since there is no earlier run to tune it by"
    if any(written[knob] != offer.written[knob] for knob in Knob if knob not in offer.pinned):
        return written, "it runs as written, since its settings have changed since its last run"
    fallback, best = offer.fallback or offer.written, offer.best or offer.fallback or offer.written
    choices = [(wanted.setting, _STEPS[wanted.step])]
    if not offer.requirements:
        repair = wanted.setting if wanted.step is Step.REPAIR else fallback
        if repair != offer.written and takes_nothing(repair, offer.written) and _is_within(aim, repair, offer):
            return repair, _STEPS[Step.REPAIR]
        return written, "it runs as written, since its recommendation has not passed this version's safety checks"
    if wanted.step is not Step.REPAIR:
        if (growth := volume.over(offer.volume)) > LIKE_INPUT:
            choices = [(fallback, f"it is not tuned this time, since its input is {growth:.1f} times the last")]
        elif (aim.goal, aim.deadline_seconds) != (offer.aim.goal, offer.aim.deadline_seconds):
            choices = [(fallback, "it is not tuned this time, since its goal or deadline has changed")]
        elif wanted.evidence is Evidence.ESTIMATED and is_on_trial(wanted.setting):
            choices = [(best, "it has the best known setting, while another run tries a new one")]
    choices.append((best, "it has the best known setting, since the recommended one is outside the policy's bounds"))
    allowed = (one for one in choices if _is_within(aim, one[0], offer))
    return next(allowed, (written, "it runs as written, since the tuned settings are outside the policy's bounds"))


def _is_within(aim: Aim, setting: Setting, offer: Offer) -> bool:
    return bool(aim.allows(grid_of([setting]), offer.written, offer.own)[0])
