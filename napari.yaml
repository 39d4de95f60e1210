name: napari-activeloc
display_name: ActiveLoc
categories: [Annotation, Measurement]
contributions:
  commands:
    - id: napari-activeloc.annotate
      title: Annotate with a detector that learns
      python_name: napari_activeloc.ui.widgets.panel:Panel
    - id: napari-activeloc.synthetic_sample
      title: Generate dividing cells
      python_name: napari_activeloc.ui.contributions:synthetic_sample
    - id: napari-activeloc.tissue_sample
      title: Generate stained tissue
      python_name: napari_activeloc.ui.contributions:tissue_sample
    - id: napari-activeloc.stacks_sample
      title: Generate z stacks of nuclei
      python_name: napari_activeloc.ui.contributions:stacks_sample
    - id: napari-activeloc.cetres_sample
      title: Download the CeTReS frames
      python_name: napari_activeloc.ui.contributions:cetres_sample
    - id: napari-activeloc.slide_sample
      title: Generate a tissue slide
      python_name: napari_activeloc.ui.contributions:slide_sample
    - id: napari-activeloc.read_slide
      title: Open a slide, or a microscope's own file
      python_name: napari_activeloc.ui.contributions:slide_reader
    - id: napari-activeloc.read_project
      title: Open an ActiveLoc project
      python_name: napari_activeloc.ui.contributions:project_reader
    - id: napari-activeloc.read_video
      title: Open a video frame by frame
      python_name: napari_activeloc.ui.contributions:video_reader
    - id: napari-activeloc.read_boxes
      title: Open boxes
      python_name: napari_activeloc.ui.contributions:boxes_reader
    - id: napari-activeloc.write_boxes
      title: Save boxes
      python_name: napari_activeloc.ui.contributions:write_boxes
  widgets:
    - command: napari-activeloc.annotate
      display_name: Annotate
  menus:
    napari/layers/annotate:
      - command: napari-activeloc.annotate
  sample_data:
    - command: napari-activeloc.synthetic_sample
      key: synthetic
      display_name: Dividing cells (synthetic)
    - command: napari-activeloc.tissue_sample
      key: tissue
      display_name: Mitoses in stained tissue (synthetic)
    - command: napari-activeloc.stacks_sample
      key: stacks
      display_name: Nuclei in z stacks (synthetic)
    - command: napari-activeloc.cetres_sample
      key: cetres
      display_name: Dividing cells (CeTReS, 13 MB download)
    - command: napari-activeloc.slide_sample
      key: slide
      display_name: Tissue slide (synthetic)
  readers:
    - command: napari-activeloc.read_slide
      filename_patterns:
        ["*.svs", "*.ndpi", "*.scn", "*.bif", "*.qptiff", "*.ome.tif", "*.ome.tiff", "*.nd2", "*.czi", "*.lif"]
    - command: napari-activeloc.read_project
      filename_patterns: ["*.activeloc"]
    - command: napari-activeloc.read_video
      filename_patterns: ["*.mp4", "*.m4v", "*.mov", "*.mkv", "*.webm", "*.avi", "*.ts", "*.mts", "*.m2ts"]
    - command: napari-activeloc.read_boxes
      filename_patterns: ["*.json", "*.geojson", "*.xml", "*.roi", "*RoiSet.zip"]
  writers:
    - command: napari-activeloc.write_boxes
      layer_types: [shapes]
      filename_extensions: [.json, .geojson, .zip]
      display_name: COCO, QuPath or ImageJ boxes
