name: web-assets
version: 0.1.0
description: The files of the Web UI
