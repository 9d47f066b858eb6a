# Compares the vendors with ard.lock, and opens a pull request when they differ.
# Merging it approves the change. Until then, clients deny what changed.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a commit of it).
# In the repository's settings, let GitHub Actions create pull requests.
name: Drift
on:
  schedule:
    - cron: '23 6 * * *'
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
concurrency: ardsign-drift
jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - uses: ./ardsign
      - name: Propose what changed
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # The output quotes the vendors. Indented, it is a code block, and never Markdown.
          report() { sed 's/^/    /' "$RUNNER_TEMP/output"; }

          status=0
          ardsign pin --config vendors.yaml --check >"$RUNNER_TEMP/output" 2>&1 || status=$?
          report >>"$GITHUB_STEP_SUMMARY"
          if [ "$status" != 1 ]; then
            exit "$status" # nothing differs, or a vendor is down
          fi

          # A vendor may change again at any moment, so the reviewer reads what this run recorded.
          status=0
          ardsign pin --config vendors.yaml --prune >"$RUNNER_TEMP/output" 2>&1 || status=$?
          if git diff --quiet -- ard.lock; then
            exit 1 # pin refused the change, and the summary says why
          fi
          sed -i '/^pinned .* (unchanged)$/d' "$RUNNER_TEMP/output"
          report >"$RUNNER_TEMP/body"
          truncate --size '<60000' "$RUNNER_TEMP/body"

          git switch -C vendor-drift
          git -c user.name=ardsign -c user.email=ardsign@example.invalid commit -m 'Approve what vendors changed' ard.lock
          git push --force origin vendor-drift
          if [ -z "$(gh pr list --head vendor-drift --json number --jq '.[].number')" ]; then
            gh pr create --head vendor-drift --title 'Approve what vendors changed' --body-file "$RUNNER_TEMP/body"
          else
            gh pr edit vendor-drift --body-file "$RUNNER_TEMP/body"
          fi
          exit "$status"
