"""`elbowroom bottlenecks`: where a run's time went, from its event log."""

import msgspec

from elbowroom.cli.options import LogArgument, naming
from elbowroom.cli.output import Format, OutputOption, application_of, heading_of, print_json


def bottlenecks(log: LogArgument, output: OutputOption = Format.TEXT) -> None:
    """Account for a run's time, and say what bound each stage."""
    from elbowroom.analysis.breakdown.time import break_down
    from elbowroom.analysis.tasks import task_table
    from elbowroom.cli.bottlenecks_text import print_account
    from elbowroom.spark.eventlog.reader import read_run

    run = read_run(log)
    with naming(log):
        account = break_down(task_table(run))
    if output is Format.JSON:
        print_json({"application": application_of(run), **msgspec.to_builtins(account)})
    else:
        print(heading_of(run))
        print_account(account)
