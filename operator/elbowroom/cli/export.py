"""`elbowroom export`: the cluster's ended runs, as traces for `elbowroom simulate`."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from elbowroom.cli.live import AllNamespacesOption, ContextOption, KubeconfigOption, OnlyNamespaceOption, Target, ask
from elbowroom.cli.options import SinceOption, naming
from elbowroom.cli.output import Format, OutputOption, print_json, with_progress
from elbowroom.errors import InputError
from elbowroom.text import counted, printable

if TYPE_CHECKING:
    from elbowroom.cli.traces.export import Exported


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the traces go.")] = Path("traces"),
    since: SinceOption = None,
    logs: Annotated[
        str | None, typer.Option(metavar="LOCATION", help="Where the event logs are, if not where the jobs say.")
    ] = None,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Join each ended run's event log to its SparkDiagnosis, as a trace. Safe to interrupt and to repeat."""
    from msgspec.structs import replace

    from elbowroom.cli.backfilling.choices import parse_since
    from elbowroom.cli.traces.export import export as export_all
    from elbowroom.cli.traces.export import holdings_of

    earliest = parse_since(since, time.time()) if since else 0
    holdings = ask(Target(namespace, all_namespaces or namespace is None, context, kubeconfig), holdings_of)
    began = ((one, one.metadata.creation_timestamp) for one in holdings.diagnoses)
    holdings = replace(holdings, diagnoses=[one for one, moment in began if moment and moment.timestamp() >= earliest])
    with naming(str(folder)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot be made a folder: {error.strerror}") from None
        done = with_progress(export_all(holdings, folder, logs), len(holdings.diagnoses))
    _summarize(done, folder, output)


def _summarize(runs: "list[Exported]", folder: Path, output: Format) -> None:
    from elbowroom.cli.traces.export import KEPT, WRITTEN

    counts = Counter(one.result for one in runs)
    skipped = [one for one in runs if one.result not in (WRITTEN, KEPT)]
    if output is Format.JSON:
        listed = [{"run": one.run, "reason": one.result, "detail": one.detail} for one in skipped]
        print_json({"runs": len(runs), "written": counts[WRITTEN], "alreadyThere": counts[KEPT], "skipped": listed})
        return
    print(
        f"Of {counted(len(runs), 'run')}: {counts[WRITTEN]} written to {printable(str(folder))}, "
        f"{counts[KEPT]} already there, {len(skipped)} skipped."
    )
    for reason, first in {one.result: one for one in reversed(skipped)}.items():
        example = ": ".join(filter(None, (first.run, first.detail)))
        print(f"  Skipped {counts[reason]}: {printable(reason)} ({printable(example, 300)})")
