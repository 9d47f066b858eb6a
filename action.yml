name: ardsign
description: Build ardsign from this action's own checkout, put it on PATH, and optionally run it
inputs:
  args:
    description: Arguments for ardsign, one on each line, passed as they are. Empty lines are skipped. With none, ardsign is only installed.
    default: ''
  working-directory:
    description: The folder to run ardsign in
    default: .
outputs:
  status:
    description: The exit status of ardsign (0 success, 1 no, 2 wrong usage or unreadable input, 3 inconclusive)
    value: ${{ steps.ardsign.outputs.status }}
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: '1.26.x'
        cache: false
    - id: ardsign
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARDSIGN_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action"
