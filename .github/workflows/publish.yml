# Evaluates whatever the board lacks, so a cancelled run, two close merges or a new version need no special step.
name: Publish the leaderboard

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: publish

jobs:
  plan:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.matrix.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: matrix
        run: |
          jobs=$(bench submission matrix --suite lite --suite coding --suite authors \
            ${GPU_RUNNER:+--suite full} --output "$RUNNER_TEMP/out")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
        env:
          GPU_RUNNER: ${{ vars.GPU_RUNNER }}

  evaluate:
    needs: plan
    if: needs.plan.outputs.jobs != '[]'
    runs-on: ${{ vars.GPU_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 355
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          gpu: ${{ vars.GPU_RUNNER }}
      - run: |
          BENCH_ACCEPT_TERMS=$(sed 's/#.*//' .github/accepted-terms.txt) \
            bench submission evaluate --model "$MODEL" --revision "$REVISION" --tasks "$TASKS" --output "$RUNNER_TEMP/out"
        timeout-minutes: 340 # before the job's own limit, so that what is finished is still uploaded
        env:
          MODEL: ${{ matrix.model }}
          REVISION: ${{ matrix.revision }}
          TASKS: ${{ matrix.tasks }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ strategy.job-index }}
          path: ${{ runner.temp }}/out
          overwrite: true

  commit:
    needs: [plan, evaluate]
    # One model's failure must not hold back the others.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: leaderboard
    permissions:
      contents: write # the results commit
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          ssh-key: ${{ secrets.LEADERBOARD_DEPLOY_KEY }}
          persist-credentials: true
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: results-*
          path: ${{ runner.temp }}/artifacts
      - run: |
          bench submission collect --artifacts "$RUNNER_TEMP/artifacts" ||
            echo "::error::Some results were not collected; the rest are published."
          git add --all leaderboard
          if ! git diff --cached --quiet; then
            git config user.name "github-actions[bot]"
            git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
            git commit --message "Publish leaderboard results" --message "[skip ci]"
            git pull --rebase origin main
            git push origin HEAD:main
          fi

  deploy:
    needs: commit
    if: ${{ !cancelled() && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: write # starts the other workflow
    steps:
      - run: gh workflow run deploy.yml --repo "$GITHUB_REPOSITORY" --ref main
        env:
          GH_TOKEN: ${{ github.token }}
