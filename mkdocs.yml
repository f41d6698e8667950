site_name: Edgewise
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [docs/site/pages.py]
exclude_docs: site/*.py
extra_css: [site/wide.css]
validation: { anchors: warn, omitted_files: warn }

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            line_length: 90
            filters: ["!^_"]
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

# The hook adds the reference and the examples.
nav:
  - Edgewise: index.md
  - Guides: [start.md, layers.md, forces.md, large.md, c.md, migrating.md]
  - Topics:
      [python.md, pyg.md, expressions.md, attention.md, making.md, sampling.md, typed.md, distributed.md, api.md, contract.md, files.md]
  - The project:
      [building.md, portability.md, performance.md, testing.md, internals.md, CONTRIBUTING.md, CHANGELOG.md]
