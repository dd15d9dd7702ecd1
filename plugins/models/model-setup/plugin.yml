name: model-setup
version: 0.1.0
description: Helps you choose a provider, and stores its key
