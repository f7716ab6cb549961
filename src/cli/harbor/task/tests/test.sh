#!/bin/bash
# Turns the grader's verdict into a reward. A harness error gets none, so that Harbor counts it as an error.
set -euo pipefail
jq .result /graded/episode.json
case $(jq -r .result.outcome /graded/episode.json) in
  resolved) echo 1 >/logs/verifier/reward.txt ;;
  unresolved | unsafe) echo 0 >/logs/verifier/reward.txt ;;
  *) exit 1 ;;
esac
