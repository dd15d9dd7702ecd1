name: calendar
version: 2.0.0
description: Says how many days February has
