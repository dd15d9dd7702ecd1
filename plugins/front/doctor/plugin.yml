name: doctor
version: 0.1.0
description: Checks the installation, and says how to mend what is wrong
optional: [llm/models]
