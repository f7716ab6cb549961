#!/bin/bash
# Plays the scenario's reference repair.
set -euo pipefail
. /episode/env
episode=$BREAKFIX_URL/v1/episodes/$BREAKFIX_EPISODE
call() { curl -sS --fail-with-body --noproxy '*' -H "Authorization: Bearer $1" "${@:2}"; }

actions=$(call "$OPERATOR_TOKEN" "$episode/answer" | jq -c '.repair[] | {action: .}')
while read -r action; do
  stepped=$(call "$BREAKFIX_TOKEN" "$episode/step" --data-binary @- <<<"$action")
  jq .info <<<"$stepped"
  [[ $(jq .done <<<"$stepped") == false ]] || break
done <<<"$actions"
