name: test-actions
version: 0.1.0
description: A front end that does one thing to some sessions and returns
