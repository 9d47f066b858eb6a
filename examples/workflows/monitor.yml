# Compares what a domain serves with the log, and fails on an alert or on a
# signature that is about to lapse.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a
# commit of it), ARD_DOMAIN, ARD_LOG_URL and ARD_LOG_VKEY.
# The state is committed, not cached: with a lost checkpoint a fork goes unseen.
name: Monitor
on:
  schedule:
    - cron: '17 * * * *'
  workflow_dispatch:
permissions:
  contents: write
concurrency: ardsign-monitor
jobs:
  monitor:
    runs-on: ubuntu-latest
    env:
      STATE: ard-monitor.json
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - name: Monitor
        uses: ./ardsign
        with:
          args: |
            monitor
            ${{ vars.ARD_DOMAIN }}
            --log=${{ vars.ARD_LOG_URL }}
            --log-vkey=${{ vars.ARD_LOG_VKEY }}
            --state=${{ env.STATE }}
      - name: Save the state
        if: ${{ !cancelled() && hashFiles(env.STATE) != '' }}
        run: |
          git add -- "$STATE"*
          git diff --cached --quiet && exit
          git -c user.name=ardsign -c user.email=ardsign@example.invalid commit -m 'Save the state of the monitor'
          git pull --rebase
          git push
      - name: Check that signatures last
        if: ${{ !cancelled() }}
        env:
          DOMAIN: ${{ vars.ARD_DOMAIN }}
        run: ardsign verify --valid-for 14d -- "$DOMAIN"
