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
permissions:
  contents: read
# Two releases at once would each continue the same log, and so fork it.
concurrency:
  group: ardsign-release
  cancel-in-progress: false
jobs:
  release:
    runs-on: ubuntu-latest
    environment: release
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
      # The cache remembers a release whose deployment failed or is still on its
      # way. It holds no key, and without it the deployed log is continued.
      - uses: actions/cache@v5
        with:
          path: .ardsign/log
          key: ard-log-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ard-log-
      - name: Release
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          LOG_KEY: ${{ secrets.LOG_KEY }}
          FIRST: ${{ inputs.first == true }}
        run: ardsign release --key env://SIGNING_KEY --log-key env://LOG_KEY --assume-newest="$FIRST"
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

  # GitHub turns off the schedule of a public repository after 60 days without
  # activity, and the signatures would then expire.
  keep-schedule:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - name: Commit after 30 days without a commit
        run: |
          if [ -z "$(git log -1 --since='30 days ago' --format=%H)" ]; then
            git -c user.name=ardsign -c user.email=ardsign@example.invalid commit --allow-empty -m 'Keep the schedule on'
            git push
          fi
