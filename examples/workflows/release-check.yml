# Says what a pull request would change in the release, and fails if it could not
# be released. It has no key, so it is safe for a stranger's branch.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a commit of it).
name: Check the release
on: pull_request
permissions:
  contents: read
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the site
        run: echo "Write the site into site/ here. A site that is committed needs no build."
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - name: Install ardsign
        uses: ./ardsign
      - name: Put back the log
        run: git ls-files -z --deleted site/ard-log site/ard | xargs -0 -r git checkout --
      - name: Check
        uses: ./ardsign
        with:
          args: |
            release
            --check
