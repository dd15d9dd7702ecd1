name: tool-image
version: 0.1.0
description: The tool read_image
