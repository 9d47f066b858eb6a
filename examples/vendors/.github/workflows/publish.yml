# Signs and logs the policy and the lock, and deploys them to GitHub Pages: on each merge,
# and weekly to renew their signatures. Clients take them up at their next refresh.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a commit of it).
# Secrets of the environment "release": SIGNING_KEY and LOG_KEY, the two files that ardsign init puts in .ardsign/.
# The job pushes the log to main, so the branch's protection must let it.
name: Publish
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
permissions:
  contents: read
# Releases are deployed in the order in which they were logged.
concurrency:
  group: ardsign-publish
  cancel-in-progress: false
jobs:
  publish:
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          # A run that has waited, or is run again, must not publish an earlier policy.
          ref: main
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - uses: ./ardsign
      - name: Release
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          LOG_KEY: ${{ secrets.LOG_KEY }}
          FIRST: ${{ inputs.first == true }}
        run: |
          ardsign add policy.yaml --name policy
          ardsign add ard.lock --name lock
          ardsign release --key env://SIGNING_KEY --log-key env://LOG_KEY --assume-newest="$FIRST"
      # The push fails if main has moved, so of two releases only one is ever deployed.
      - name: Push the site
        env:
          TOKEN: ${{ github.token }}
        run: |
          git add --force --all site ardsign.claims.yaml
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
    needs: publish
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
