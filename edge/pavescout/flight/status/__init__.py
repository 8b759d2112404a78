"""Survey status: status.json and its displays. Keep imports light, so that `status` starts quickly."""
