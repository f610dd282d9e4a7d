"""Facts about the process and its machine."""

import os
import shutil
import sys

NO_JAVA = "Java was not found: install Java 17 or 21 (Debian: openjdk-17-jre-headless), or fix JAVA_HOME."


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return bool(shutil.which("java", path=os.path.join(home, "bin") if home else None))
