name: test-frozen
version: 0.1.0
description: A tool and a listener, built on the WIT of the first release
