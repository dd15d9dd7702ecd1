"""What componentize-py is given. It looks here for a class for each export of the world."""

from tenon import Lifecycle, Tool  # noqa: F401

# isort: split
# A class of the plugin's own takes the place of the layer's.
from plugin import *
