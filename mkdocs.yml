# `make site` builds the manual into .cache/site.
site_name: elemspark
site_description: Find which columns of a table depend directly on which.
site_dir: .cache/site
use_directory_urls: false # so that its pages also open from a folder
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/site_hooks.py]
plugins: [search]
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another host
extra_css: [site.css]
markdown_extensions:
  - toc:
      permalink: true
nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
  - Guides:
      - explore.md
      - cookbook.md
      - plan.md
      - time.md
      - directions.md
      - accounting.md
      - scores.md
      - incidents.md
      - nightly.md
      - operations.md
      - sizing.md
  - Worked examples:
      - guides/drivers.md
      - guides/incident.md
      - guides/plant.md
      - guides/stocks.md
      - guides/genes.md
      - guides/survey.md
  - Reference:
      - reference.md
      - python.md
      - input.md
      - notices.md
      - lake.md
      - storage.md
      - readers.md
      - privacy.md
  - Methods:
      - methods.md
      - rows.md
      - inference.md
      - accuracy.md
      - performance.md
      - glossary.md
  - The project:
      - CHANGELOG.md
      - CONTRIBUTING.md
