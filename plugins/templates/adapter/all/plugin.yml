name: my-plugin
version: 0.1.0
description: A model that repeats what it is told
