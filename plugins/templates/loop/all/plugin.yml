name: my-plugin
version: 0.1.0
description: A plain agent loop
