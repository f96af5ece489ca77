#!/bin/sh
# What `make demo` runs: an experiment, an application's decisions, and a replay, on a small model on this machine.
set -eu
cd "$(dirname "$0")"

# The invented claims must not reach a workspace that is in real use.
unset ONRECORD_URL ONRECORD_DATABASE_URL ONRECORD_TENANT
export ONRECORD_HOME="${PWD%/*}/.onrecord"

newest() {
  onrecord list "$@" --limit 1 --json | python -c 'import json, sys; print(json.load(sys.stdin)[0]["id"])'
}

printf '\n1. Ranking three prompts\n\n'
onrecord run policy-qa/experiment.yaml

printf '\n2. Deciding eight insurance claims\n\n'
cd claims
if onrecord list executions --subject C-1008 --status SUCCEEDED --json | grep C-1008 > /dev/null; then
  echo "They are already recorded."
else
  onrecord register policy claim-rules rules-march.txt > /dev/null
  onrecord register prompt triage triage.md > /dev/null
  onrecord register model triage-model model.yaml > /dev/null
  python app.py
fi
onrecord register policy claim-rules rules-today.txt > /dev/null

printf '\n3. The rules have changed since, and now cover floods. Replaying the denial of C-1003\n\n'
onrecord replay "$(newest executions --subject C-1003 --origin production)" --reason "Trying the demo"

cat << 'END'

Now open Studio. Run this, and follow the link that it prints:

  .venv/bin/onrecord serve

  - Search for C-1006, another denied claim. See which rules decided it, and press Replay.
  - Open the experiment policy-qa, to see which prompt is recommended and why.

Or ask who would be paid under today's rules:

  .venv/bin/onrecord backtest --uses claim-rules@1 --decision deny
END
