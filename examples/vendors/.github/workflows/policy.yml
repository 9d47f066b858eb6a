# Shows the reviewer of a pull request whose decision its policy would change.
# It fails if the new policy cannot be read, and leaves the rest to the reviewer.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a commit of it).
name: Policy
on:
  pull_request:
    paths: [policy.yaml]
permissions:
  contents: read
jobs:
  policy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the merge commit, and the branch that it goes into
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - uses: ./ardsign
      - name: List whose decision would change
        run: |
          # The vendors are read once, under the policy in force. It is evidence even if nothing is allowed.
          git show HEAD^:policy.yaml >"$RUNNER_TEMP/in-force.yaml"
          ardsign filter --config vendors.yaml --policy "$RUNNER_TEMP/in-force.yaml" \
            --evidence "$RUNNER_TEMP/evidence.zip" >/dev/null || test -s "$RUNNER_TEMP/evidence.zip"

          status=0
          ardsign replay "$RUNNER_TEMP/evidence.zip" --policy policy.yaml >"$RUNNER_TEMP/output" 2>&1 || status=$?
          # The output quotes the vendors. Indented, it is a code block, and never Markdown.
          sed 's/^/    /' "$RUNNER_TEMP/output" >>"$GITHUB_STEP_SUMMARY"
          test "$status" -le 1
