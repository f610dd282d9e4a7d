"""From a scan to the folds that its slice keeps."""
