name: rewind
version: 0.1.0
description: Forks a session at an earlier turn and puts its files back
