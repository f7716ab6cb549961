# Fails a pull request whose agent resolves too few episodes. Copy it to .github/workflows/ in the agent's repository,
# and set the repository variable BREAKFIX_GIT to the URL of breakfix's repository.
name: agent
on: [pull_request]
permissions:
  contents: read
jobs:
  eval:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install breakfix, and make a cluster
        env:
          BREAKFIX_GIT: ${{ vars.BREAKFIX_GIT }}
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          cargo +1.95.0 install --locked --git "$BREAKFIX_GIT" breakfix
          breakfix doctor --install
          breakfix up
      # Exit 1 is a pass rate below the gate. Exit 3 is a harness error, which is not the agent's fault.
      - name: Play
        run: >-
          breakfix eval --agent 'exec:python3 agent.py' --difficulty easy --seed 1 --repeat 3 --parallel 2
          --timeout 5m --out run --fail-under 0.8
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: breakfix-run
          path: run
