name: test-driver
version: 0.1.0
description: A front end that tests give orders to on stdin, and a listener that does what its config says
