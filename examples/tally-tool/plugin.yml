name: tally-tool
version: 0.1.0
description: Lets the model count things, and logs each change
