name: validator
version: 0.1.0
description: Checks tool arguments against their JSON Schema
