# Compares what a domain serves with the log, and fails on an alert or on a
# signature that is about to lapse.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a
# commit of it), ARD_DOMAIN, ARD_LOG_URL and ARD_LOG_VKEY.
# The state is committed, not cached: with a lost checkpoint a fork goes unseen.
#
# GitHub turns off the schedule of a public repository after 60 days without
# activity, and a quiet log changes no state. So this also makes an empty commit
# after 30 days without one. Do not rely on that alone: a monitor that has
# stopped raises no alert, so have something else check that it still runs.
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
        # Also after an alert or an outage, which may leave only STATE.seen.
        if: ${{ !cancelled() }}
        run: |
          export GIT_AUTHOR_NAME=ardsign GIT_AUTHOR_EMAIL=ardsign@example.invalid
          export GIT_COMMITTER_NAME=ardsign GIT_COMMITTER_EMAIL=ardsign@example.invalid
          # git expands the quoted pattern, so it also finds the files that are gone.
          if [ -n "$(git status --porcelain -- "$STATE*")" ]; then
            git add --all -- "$STATE*"
            git commit -m 'Save the state of the monitor'
          elif [ -z "$(git log -1 --since='30 days ago' --format=%H)" ]; then
            git commit --allow-empty -m 'Keep the schedule of the monitor alive'
          else
            exit 0
          fi
          git pull --rebase
          git push
      - name: Check that signatures last
        if: ${{ !cancelled() }}
        env:
          DOMAIN: ${{ vars.ARD_DOMAIN }}
        run: ardsign verify --valid-for 14d -- "$DOMAIN"
