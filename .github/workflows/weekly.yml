# GitHub disables a scheduled workflow after 60 quiet days, with all its triggers. So the schedule stands apart.
name: Publish weekly

on:
  schedule:
    - cron: "17 3 * * 1"

permissions: {}

jobs:
  start:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: write # starts the other workflow
    steps:
      - run: gh workflow run publish.yml --repo "$GITHUB_REPOSITORY" --ref main
        env:
          GH_TOKEN: ${{ github.token }}
