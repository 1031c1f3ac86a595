#!/bin/bash
# Spark's pre-stop hook: asks the executor to decommission, and gives it a minute to finish.
executor=$(pgrep --oldest --exact java)
kill -s PWR "$executor"
timeout 60 tail --pid="$executor" -f /dev/null
