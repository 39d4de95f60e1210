site_name: napari-activeloc
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - Tutorials:
      - tutorial-mitotic-index.md
      - tutorial-video.md
  - Manual:
      - window.md
      - detectors.md
      - counting.md
      - images.md
      - formats.md
      - projects.md
  - Reference:
      - command-line.md
      - api.md
      - method.md
      - performance.md
      - limits.md
  - Contributing:
      - architecture.md
      - own-detector.md
