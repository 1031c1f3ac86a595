"""Whether to admit an application, warn of it, hold it or deny it."""

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.diagnosis import InterferenceRisk, RiskLevel, RuntimePrediction
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.policy import AdmissionAction, AdmissionRule, Mode, PolicySpec
from elbowroom.api.runtime_model import RuntimeModel
from elbowroom.prediction.model import estimate, fewest_cores
from elbowroom.scheduling.admission.forecast import forecast_executors, uses_dynamic_allocation
from elbowroom.scheduling.admission.risk import NO_ROOM
from elbowroom.text import counted
from elbowroom.units import format_duration, parse_duration

_RISKS = {"Medium": (RiskLevel.MEDIUM, RiskLevel.HIGH), "High": (RiskLevel.HIGH,)}
_AVOID_RISK = (
    "let its executors use more nodes (spec.executor.nodeSelector, affinity, tolerations), request as much CPU as "
    "they use (spec.executor.coreRequest), or submit it later"
)


class Assessment(Struct, frozen=True, kw_only=True):
    """What is expected of an application if it starts now."""

    prediction: RuntimePrediction
    risk: InterferenceRisk
    model: RuntimeModel | None = None

    @property
    def slowdown(self) -> float:
        return self.risk.slowdown or 1

    @property
    def seconds(self) -> float | None:
        return self.prediction.estimate.seconds * self.slowdown if self.prediction.estimate else None


class AdmissionRuleMatch(Struct, frozen=True):
    action: AdmissionAction
    reason: str
    advice: str = ""


class AdmissionDecision(Struct, frozen=True):
    action: AdmissionAction
    message: str = ""
    held_until: float | None = None


def match_rules(application: Application, outlook: Assessment, policy: PolicySpec) -> AdmissionRuleMatch | None:
    """By the first rule that applies."""
    for rule in policy.admission.rules:
        if (found := _tests(rule, application, outlook)) and None not in found:
            reasons, advice = zip(*filter(None, found), strict=True)
            return (
                None
                if rule.action is AdmissionAction.ADMIT
                else AdmissionRuleMatch(rule.action, " and ".join(reasons), advice[0])
            )
    return None


def should_stay_held(application: Application, outlook: Assessment, policy: PolicySpec) -> bool:
    """Whether a held application stays held."""
    if policy.mode is not Mode.ENFORCE or application.user_annotations.ignore:
        return False
    objection = match_rules(application, outlook, policy)
    return objection is not None and objection.action is not AdmissionAction.WARN


def decide_admission(
    application: Application,
    outlook: Assessment,
    policy: PolicySpec,
    objection: AdmissionRuleMatch | None,
    *,
    hold_blocker: str,
    expected_wait: float | None,
    now: float,
) -> AdmissionDecision:
    """`obstacle` is why it cannot be held, if so. `wait` is how long its nodes should stay busy, if that is known."""
    obstacle, wait = hold_blocker, expected_wait
    if not objection:
        return AdmissionDecision(AdmissionAction.ADMIT)
    action, reason, advice = objection.action, objection.reason, objection.advice
    if action is AdmissionAction.WARN:
        return AdmissionDecision(action, f"{reason}; {advice}")
    if policy.mode is not Mode.ENFORCE:
        deed = "held" if action is AdmissionAction.HOLD else "denied"
        return AdmissionDecision(AdmissionAction.WARN, f"would be {deed} in Enforce mode, since {reason}; {advice}")
    if action is AdmissionAction.DENY:
        return AdmissionDecision(action, f"denied, since {reason}. To be admitted, {advice}")
    longest = parse_duration(policy.admission.max_hold)
    if application.user_annotations.deadline_seconds is not None and (expected := outlook.prediction.estimate):
        longest = min(longest, application.user_annotations.deadline_seconds - expected.seconds)
    if obstacle or longest <= 0:
        return AdmissionDecision(
            AdmissionAction.WARN, f"{reason}; it is not held, since {obstacle or 'it has no time to spare'}"
        )
    expectation = f"about {format_duration(wait)}" if wait and wait < longest else f"up to {format_duration(longest)}"
    until = kubernetes_time(now + longest)
    message = f"held, since {reason}. Expect a wait of {expectation}, until {until:%H:%M:%S} UTC at most"
    return AdmissionDecision(action, message, now + longest)


def _tests(rule: AdmissionRule, application: Application, outlook: Assessment) -> list[tuple[str, str] | None]:
    """For each of the rule's tests that holds, why, and what to change."""
    found: list[tuple[str, str] | None] = []
    if rule.risk and rule.action is AdmissionAction.HOLD and outlook.risk == NO_ROOM:
        # A pool that has filled up is no calmer than it was, and a newcomer must not overtake those that wait.
        found.append((NO_ROOM.message, _AVOID_RISK))
    elif rule.risk:
        reason = f"its interference risk is {outlook.risk.level} ({outlook.risk.message})"
        found.append((reason, _AVOID_RISK) if outlook.risk.level in _RISKS[rule.risk] else None)
    if rule.runtime_over:
        found.append(_too_long(rule, application, outlook, parse_duration(rule.runtime_over), "the policy's limit"))
    if rule.misses_deadline:
        found.append(
            _too_long(
                rule, application, outlook, application.user_annotations.deadline_seconds, f"its {names.DEADLINE}"
            )
        )
    if rule.core_hours_over is not None:
        found.append(_too_costly(application, outlook, rule.core_hours_over))
    return found


def _too_long(
    rule: AdmissionRule, application: Application, outlook: Assessment, limit: float | None, what: str
) -> tuple[str, str] | None:
    sizing, seconds = application.sizing, outlook.seconds
    if not isinstance(sizing, ExecutorSizing) or not seconds or limit is None or seconds <= limit:
        return None
    size, undisturbed = application.user_annotations.input_size, limit / outlook.slowdown
    model, is_dynamic = outlook.model, uses_dynamic_allocation(application, outlook.model)
    if model and is_dynamic and rule.action in (AdmissionAction.HOLD, AdmissionAction.DENY):
        # How many executors it will get is a guess, which must not keep it from starting.
        best_case = estimate(model, size, forecast_executors(application, model).best * sizing.cores)
        if best_case.seconds <= undisturbed:
            return None
    if cores := fewest_cores(model, size, undisturbed, sizing.cores) if model else None:
        advice = f"ask for {counted(cores // sizing.cores, 'executor')}"
        advice += " (initialExecutors, and maxExecutors if that is lower)" if is_dynamic else ""
    elif seconds / outlook.slowdown <= limit:
        advice = _AVOID_RISK
    else:
        advice = "give it less input: no number of executors is fast enough"
    return f"it should take {format_duration(seconds)}, over {what} of {format_duration(limit)}", advice


def _too_costly(application: Application, outlook: Assessment, limit: float) -> tuple[str, str] | None:
    sizing, seconds = application.sizing, outlook.seconds
    # Under dynamic allocation only the peak is known, and a job may hold it for just a moment.
    if not isinstance(sizing, ExecutorSizing) or not seconds or uses_dynamic_allocation(application, outlook.model):
        return None
    if (hours := sizing.total_cores * seconds / 3600) <= limit:
        return None
    advice, executors = "give it less input: fewer executors would not be cheap enough", sizing.executors
    while outlook.model and (executors := executors // 2):
        cores = executors * sizing.cores
        if (
            cores * estimate(outlook.model, application.user_annotations.input_size, cores).seconds * outlook.slowdown
            <= limit * 3600
        ):
            advice = f"ask for {counted(executors, 'executor')}"
            break
    return f"it should use {hours:.3g} core-hours, over the policy's limit of {limit:g}", advice
