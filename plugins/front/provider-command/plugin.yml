name: provider-command
version: 0.1.0
description: The commands `tenon auth` and `tenon models`
