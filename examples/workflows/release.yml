# Signs and logs a site and deploys it to GitHub Pages: on each push, and weekly
# to renew its signatures. docs/deploying.md has the steps to set it up.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a commit of it).
# Secrets of the environment "release": SIGNING_KEY and LOG_KEY, the two files in .ardsign/.
name: Release
on:
  push:
    branches: [main]
  schedule:
    - cron: '23 5 * * 1'
  workflow_dispatch:
    inputs:
      first:
        description: No release has ever been deployed
        type: boolean
        default: false
      revert:
        description: The source goes back to an earlier release on purpose
        type: boolean
        default: false
permissions:
  contents: read
# Releases are deployed in the order in which they were logged.
concurrency:
  group: ardsign-release
  cancel-in-progress: false
jobs:
  release:
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          # A run that has waited, or is run again, needs the log that the last one pushed.
          ref: main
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
      - name: Release
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          LOG_KEY: ${{ secrets.LOG_KEY }}
          FIRST: ${{ inputs.first == true }}
          REVERT: ${{ inputs.revert == true }}
        run: ardsign release --key env://SIGNING_KEY --log-key env://LOG_KEY --assume-newest="$FIRST" --revert="$REVERT"
      # The push fails if main has moved, so of two releases only one is ever deployed.
      - name: Push the log
        env:
          TOKEN: ${{ github.token }}
        run: |
          git add --force --all site/ard-log ardsign.claims.yaml
          [ ! -d site/ard ] || git add --force site/ard
          git rm -r --quiet --cached --ignore-unmatch ardsign.unreleased
          git diff --cached --quiet || git -c user.name=ardsign -c user.email=ardsign@example.invalid commit -m 'Log a release'
          login=$(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')
          git -c "http.extraheader=Authorization: Basic $login" push origin HEAD:main
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
          # Without this, .well-known is left out.
          include-hidden-files: true

  deploy:
    needs: release
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
