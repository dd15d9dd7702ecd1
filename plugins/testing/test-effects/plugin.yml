name: test-effects
version: 0.1.0
description: Makes every kind of effect, in every scope
