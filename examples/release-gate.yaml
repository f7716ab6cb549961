# Releases only what has passed a game day in staging. Copy it to .github/workflows/ in the app's repository.
# Set the variable BREAKFIX_GIT to the URL of breakfix's repository, and the secret STAGING_KUBECONFIG to the kubeconfig
# of an account with the roles breakfix-operator and breakfix-experimenter in the app's namespace.
# Checks by SQL, by Redis, or by HTTP with another method than GET also take the right to create pods/portforward.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
concurrency: staging
jobs:
  game-day:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install breakfix
        env:
          BREAKFIX_GIT: ${{ vars.BREAKFIX_GIT }}
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          cargo +1.95.0 install --locked --git "$BREAKFIX_GIT" breakfix
      # Deploy the tag to staging here. Exit 1 is Failed, and exit 3 is Inconclusive. Both stop the release.
      - name: Run the experiment
        env:
          STAGING_KUBECONFIG: ${{ secrets.STAGING_KUBECONFIG }}
        run: |
          (umask 077 && printenv STAGING_KUBECONFIG > "$RUNNER_TEMP/kubeconfig")
          breakfix --kubeconfig "$RUNNER_TEMP/kubeconfig" run -f experiment.yaml --out report
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: game-day
          path: report
  release:
    needs: game-day
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes
