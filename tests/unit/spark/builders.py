"""Events as Spark writes them, with only what a test cares about."""

import io
import zipfile

import pytest

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run

EPOCH = 1_700_000_000


def at(seconds):
    return (EPOCH + seconds) * 1000


def event(kind, **fields):
    return {"Event": f"SparkListener{kind}"} | {name.replace("_", " "): value for name, value in fields.items()}


def start(id="app-1", seconds=0, **fields):
    return event("ApplicationStart", App_Name="job", App_ID=id, Timestamp=at(seconds), **fields)


def end(seconds=60, **fields):
    return event("ApplicationEnd", Timestamp=at(seconds), **fields)


def task_end(id=0, launched=1, finished=2, reason=None, executor="1", accumulables=(), **fields):
    info = {"Task ID": id, "Index": id, "Launch Time": at(launched), "Finish Time": at(finished)}
    info |= {"Executor ID": executor, "Accumulables": accumulables}
    return event("TaskEnd", Stage_ID=0, Task_End_Reason=reason or {"Reason": "Success"}, Task_Info=info, **fields)


def job_end(error=None):
    result = {"Result": "JobFailed", "Exception": {"Message": error}} if error else {"Result": "JobSucceeded"}
    return event("JobEnd", Completion_Time=at(50), Job_Result=result)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_error(location, *arguments, **options):
    with pytest.raises(InputError) as caught:
        read_run(str(location), *arguments, **options)
    assert str(caught.value).isprintable()
    return str(caught.value)
