name: napari-activeloc
display_name: ActiveLoc
contributions: {}
