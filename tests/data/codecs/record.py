"""Has real Spark write the samples in this folder again: `python -m tests.data.codecs.record`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.programs import java_home, spark_home

HERE = Path(__file__).parent


def main():
    with tempfile.TemporaryDirectory(prefix="codecs-") as name:
        scratch = Path(name)
        # Spark logs where it and Java are. Copies keep the recorder's own paths out of the samples.
        java = shutil.copytree(java_home(), scratch / "java", ignore_dangling_symlinks=True)
        spark = shutil.copytree(spark_home(), scratch / "spark")
        (scratch / "python").symlink_to(sys.executable)
        (scratch / "logs").mkdir()
        environment = {
            "PATH": os.defpath,
            "JAVA_HOME": java,
            "SPARK_HOME": spark,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": scratch / "python",
        }
        job = shutil.copy(HERE / "job.py", scratch)
        command = [spark / "bin" / "spark-submit", "--driver-java-options", f"-Duser.home={scratch}", job]
        subprocess.run([*command, scratch / "logs"], cwd=scratch, env=environment, check=True)
        for log in (scratch / "logs").glob("local-*"):
            shutil.copyfile(log, HERE / f"spark{log.suffix}")


if __name__ == "__main__":
    main()
