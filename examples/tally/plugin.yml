name: tally
version: 0.1.0
description: Keeps counts for other plugins
powers:
  example:tally/counter: can change the session's counts
  example:tally/changed: sees each change of a count
