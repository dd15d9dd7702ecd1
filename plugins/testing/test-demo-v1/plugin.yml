name: calendar
version: 1.0.0
description: Says how many days February has
