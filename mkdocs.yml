site_name: napari-activeloc
strict: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - install.md
  - Tutorials:
      - tutorial-counting.md
      - tutorial-slide.md
      - tutorial-divisions.md
      - tutorial-training.md
  - Manual:
      - images.md
      - window.md
      - search.md
      - regions.md
      - z-stacks.md
      - tracks.md
      - counting.md
      - comparing.md
      - measuring.md
      - formats.md
      - detectors.md
      - projects.md
  - Help:
      - troubleshooting.md
      - glossary.md
  - Reference:
      - command-line.md
      - api.md
      - reference.md
      - method.md
      - performance.md
      - models.md
  - Contributing:
      - architecture.md
      - own-detector.md
