# Signs a site's manifest and logs it, for each release.
#
# Variables: ARDSIGN_REPOSITORY and ARDSIGN_REF (your copy of ardsign, and a
# commit of it), ARD_LOG_URL (an ardlog service) and ARD_LOG_VKEY.
# Secret: ARDSIGN_KEY, the PEM signing key. The log resolves your DID itself,
# so site/.well-known/did.json must be deployed before the first run.
name: Sign and log
on:
  release:
    types: [published]
permissions:
  contents: read
concurrency: ardsign-release
jobs:
  sign:
    runs-on: ubuntu-latest
    environment: release
    env:
      MANIFEST: site/.well-known/ard.json
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.ARDSIGN_REPOSITORY }}
          ref: ${{ vars.ARDSIGN_REF }}
          path: ardsign
          persist-credentials: false
      - name: Install ardsign
        uses: ./ardsign
      - name: Sign
        env:
          ARDSIGN_KEY: ${{ secrets.ARDSIGN_KEY }}
        run: ardsign sign "$MANIFEST" --key env://ARDSIGN_KEY
      - name: Log
        env:
          LOG_URL: ${{ vars.ARD_LOG_URL }}
          LOG_VKEY: ${{ vars.ARD_LOG_VKEY }}
        run: ardsign log append "$MANIFEST" --log "$LOG_URL" --log-vkey "$LOG_VKEY"
      # Deploy this folder: it holds the signed manifest and its proof.
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: site
          include-hidden-files: true
