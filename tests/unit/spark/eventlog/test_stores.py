import sys

from tests.unit.spark.builders import read_error


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert read_error("s3a://logs/app").endswith("pip install 'elbowroom[s3]'")


def test_azure_credentials_go_only_to_azure(monkeypatch):
    monkeypatch.setitem(sys.modules, "adlfs", None)
    assert read_error("abfss://logs@account.dfs.example/app").endswith("example is not an Azure Storage domain")
