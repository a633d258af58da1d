# Can write a comment, so it runs only the default branch's code and reads the artifact as data.
name: Comment on a submission

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] never checks out or runs the pull request's files
    workflows: [Evaluate a submission]
    types: [completed]

permissions: {}

concurrency:
  group: comment-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      actions: read # the other run's artifacts
      contents: read
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true
        with:
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
          pattern: results-*
          path: ${{ runner.temp }}/artifacts
      - run: bench submission comment --artifacts "$RUNNER_TEMP/artifacts" --commit "$COMMIT" --conclusion "$CONCLUSION"
        env:
          COMMIT: ${{ github.event.workflow_run.head_sha }}
          CONCLUSION: ${{ github.event.workflow_run.conclusion }}
          GITHUB_TOKEN: ${{ github.token }}
