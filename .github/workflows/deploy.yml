# Pages knows a deployment by its commit, and serves the first one made from it. So the site is built here, in a run
# that starts at the commit which holds the new results, and depends on nothing but that commit.
name: Deploy the site

on:
  # publish.yml starts it. `workflow_run` would miss the weekly runs, which the default token starts.
  workflow_dispatch:

permissions: {}

concurrency:
  group: deploy

jobs:
  deploy:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    permissions:
      contents: read
      pages: write # the deployment
      id-token: write # proves where it comes from
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - run: bench site build --results leaderboard --output "$RUNNER_TEMP/site"
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          # An earlier attempt's artifact stays in the run, and two of one name cannot be deployed.
          name: pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - id: pages
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: pages-${{ github.run_attempt }}
