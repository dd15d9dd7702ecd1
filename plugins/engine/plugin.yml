name: js-engine
version: 0.1.0
description: Runs the TypeScript and JavaScript that the model writes
