site_name: NPM Workbench
strict: true
use_directory_urls: false  # so that the pages open from a folder, with no server
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: "*.py"
extra_css: [docs/site.css]

theme:
  name: material
  font: false  # nothing is fetched from the network
  palette: {primary: blue grey}
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true

nav:
  - README.md
  - Start here:
      - docs/tutorial.md
      - docs/command.md
      - docs/guides/forecaster.md
      - docs/guides/hydrologist.md
      - docs/guides/researcher.md
      - docs/glossary.md
  - Forecasting:
      - docs/forecasts.md
      - docs/own-data.md
      - docs/data.md
      - docs/totals.md
      - docs/storms.md
      - docs/fallen.md
      - docs/follow.md
      - docs/radar.md
      - docs/local.md
      - docs/hindcasts.md
      - docs/verification.md
      - docs/other-forecasts.md
  - Exploring:
      - docs/dashboards.md
      - docs/now.md
      - docs/cases.md
      - docs/briefing.md
      - docs/plots.md
      - docs/notebooks.md
  - Models:
      - docs/adapt.md
      - docs/training.md
      - docs/cell-sizes.md
      - docs/global-model.md
      - docs/comparisons.md
      - docs/paper.md
      - docs/sharing.md
      - npm/models/starter/README.md
      - npm/models/npm-radar/README.md
      - npm/models/seasonal-demo/README.md
  - How far to trust it:
      - docs/skill.md
      - docs/performance.md
      - docs/tested.md
  - Reference:
      - docs/reference/python.md
      - docs/reference/command.md
      - docs/reference/recipe.md
  - The project:
      - docs/extending.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
