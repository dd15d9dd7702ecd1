description: Everything that the profile offers
